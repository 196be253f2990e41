"""Finding a build that installed the project where both pins would share it."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path

from gpuvendor.system import process
from gpuvendor.verdict.results import ProvenanceIssue

_LIST_INSTALLS = """
import importlib.metadata as m, json
print(json.dumps([(each.metadata["Name"], each.read_text("direct_url.json")) for each in m.distributions()]))
"""


def shared(work: Path) -> Iterator[ProvenanceIssue]:
    """After `pip install .` in the user's own environment, both trials would run what was built last."""
    if not (python := shutil.which("python") or shutil.which("python3")):
        return
    listing = process.capture([python, "-c", _LIST_INSTALLS], cwd=work, timeout=60)
    for name, source in () if listing.code else json.loads(listing.out):
        if f"/{work.parent.name}/{work.name}/" in (source or ""):
            shared = f"the build installed {name} for {python}, which both pins share"
            yield ProvenanceIssue("", f"{shared}; use `build: {{wheel: DIR}}`")
