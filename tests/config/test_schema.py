import json
from pathlib import Path

import jsonschema
import pytest
import yaml

from gpuvendor.config import schema

ROOT = Path(__file__).parents[2]


def validator(name):
    return jsonschema.Draft202012Validator(json.loads(schema.schemas()[f"{name}.schema.json"]))


def test_the_published_schemas_are_those_of_the_models():
    published = {path.name: path.read_text() for path in (ROOT / "docs/schema").iterdir()}
    assert published == schema.schemas(), "run: python -m gpuvendor.config.schema"


@pytest.mark.parametrize(
    "file", [ROOT / "gpuvendor.yaml", *sorted(ROOT.glob("manifests/*"))], ids=lambda at: at.name
)
def test_an_editor_accepts_this_repository_s_files(file):
    checker = validator("gpuvendor" if file.parent == ROOT else "manifest")
    assert list(checker.iter_errors(yaml.safe_load(file.read_text()))) == []


@pytest.mark.parametrize(
    ("more", "valid"), [("include: include/**", True), ("includes: [a]", False), ("path: -x", False)]
)
def test_an_editor_agrees_with_the_tool(more, valid):
    text = "format: 1\nsource: {pypi: lib}\nvendor: cache\npin: {version: 1.10}\n" + more
    assert validator("manifest").is_valid(yaml.safe_load(text)) == valid
