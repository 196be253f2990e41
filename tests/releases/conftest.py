import os
import shutil
from pathlib import Path

import pytest

from tests.support import Project

ROOT = Path(__file__).parents[2]


@pytest.fixture
def ours(own_machine, tmp_path, tmp_path_factory, monkeypatch):
    """A copy of this repository's pins. The tests share one cache, so each release is built once."""
    shared = tmp_path_factory.getbasetemp().parent / "gpuvendor-releases"
    monkeypatch.setenv("GPUVENDOR_CACHE_DIR", os.environ.get("GPUVENDOR_TEST_CACHE") or str(shared))
    project = Project(tmp_path / "ours")
    shutil.copytree(ROOT / "manifests", project.root / "manifests")
    for name in ("gpuvendor.yaml", ".gitmodules", ".gitignore"):
        shutil.copy(ROOT / name, project.root)
    # These take as long to compile as the rest together, so only the tests that are about them have them.
    project.write({"gpuvendor.yaml": project.read("gpuvendor.yaml").replace(", primitives]", "]")})
    legacy = "third_party/cudnn-frontend-v0"
    (project.root / legacy).mkdir(parents=True)
    project.git(
        "update-index",
        "--add",
        "--cacheinfo",
        f"160000,{project.pin('cudnn-frontend-v0')['commit']},{legacy}",
    )
    project.commit()
    return project
