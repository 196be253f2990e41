"""The files in format-1 use every key of the first release. They must open for ever, so never edit them."""

from pathlib import Path

import msgspec
import pytest

from gpuvendor.config import document
from gpuvendor.config import project as projects

ROOT = Path(__file__).parent / "format-1"


def stated(value):
    """A model as its file would state it."""
    if isinstance(value, dict):
        return {key: stated(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [stated(item) for item in value]
    return str(value).lower() if isinstance(value, int) else value


@pytest.mark.parametrize("file", sorted(ROOT.rglob("*.yaml")), ids=lambda file: file.name)
def test_every_key_keeps_its_value(file):
    project = projects.load(ROOT)
    model = project.settings if file.parent == ROOT else project.dependency(file.stem).manifest
    assert stated(msgspec.to_builtins(model)) == document.parse(file.read_text(), file.name).data()
