"""examples/cutlass-linear against real releases from pip's index, as its README tells it."""

import os
import shutil
from pathlib import Path

from tests.support import Project

EXAMPLE = Path(__file__).parents[2] / "examples/cutlass-linear"


def test_one_release_builds_and_a_later_one_does_not(tmp_path, tmp_path_factory, monkeypatch):
    shared = tmp_path_factory.getbasetemp().parent / "gpuvendor-releases"
    monkeypatch.setenv("GPUVENDOR_CACHE_DIR", os.environ.get("GPUVENDOR_TEST_CACHE") or str(shared))
    ignored = shutil.ignore_patterns("build", "third_party")
    project = Project(shutil.copytree(EXAMPLE, tmp_path / "linear", ignore=ignored))
    project.git("add", ".")
    project.run("sync")

    good = project.run("bump", "cutlass", "--to", "3.8.0.0", "--require", "build", "--json")
    assert (good.json["verdict"], good.findings("fixed")) == ("safe", [])
    assert any("pad_rows" in str(kernel) for kernel in good.json["cells"][0]["builds"][0]["kernels"])
    assert project.pin("cutlass")["version"] == "3.8.0.0"
    assert "CUTLASS_MINOR 8" in project.read(
        "third_party/cutlass/cutlass_library/source/include/cutlass/version.h"
    )

    before = project.snapshot()
    bad = project.run("bump", "cutlass", "--to", "4.2.0.0", "--require", "build", "--json", code=1)
    [finding] = bad.findings("regressed", "build")
    assert finding["detail"].rpartition("/")[2] in project.read("README.md")
    assert project.snapshot() == before
