"""The built-in kernels against real releases from pip's index. Each build takes about a minute."""

import json
import os
import zipfile

import pytest

from gpuvendor import toolchains
from gpuvendor.config.settings import Cell
from tests.support import has_gpu

CELL = ("--cell", "cuda-gcc", "--json")


def test_the_default_commands_need_no_git_host(ours):
    ours.run("sync")
    ours.run("status")
    assert (ours.root / "third_party/cudnn-frontend/include/cudnn_frontend.h").exists()
    assert ours.git("status", "--porcelain") == ""


def test_the_newest_release_builds_and_the_pin_moves(ours):
    run = ours.run("bump", "cudnn-frontend", "--require", "build", *CELL)
    assert (run.json["verdict"], run.json["applied"]) == ("safe", True)
    assert {finding["gate"] for finding in run.findings("not-required")} == {"smoke", "perf"}
    assert ours.pin("cudnn-frontend")["version"] == run.json["changes"][0]["new"]["version"] != "1.15.0"
    assert run.json["cells"][0]["builds"][0]["kernels"]
    ours.run("status")


def test_1_16_is_never_safe(ours):
    before = ours.snapshot()
    run = ours.run("bump", "cudnn-frontend", "--to", "1.16.0", *CELL, code=1 if has_gpu() else 3)
    assert ours.snapshot() == before
    if has_gpu():
        assert "sdpa/bwd-bf16-neg/b2h4d64/s64" in run.cases("regressed")
        assert "sdpa/bwd-bf16-neg/b2h4d64/q128k64" in run.cases("known")
    else:
        assert {finding["gate"] for finding in run.findings("not-run")} == {"smoke", "perf"}


def test_without_the_nvrtc_header_a_new_release_does_not_build(ours):
    toolkit = toolchains.find(Cell(backend="cuda")).root
    if (toolkit / "include/nvrtc.h").exists():
        pytest.skip("this toolkit has nvrtc.h of its own")
    ours.write({"gpuvendor.yaml": ours.read("gpuvendor.yaml").replace(" nvrtc,", "")})
    [finding] = ours.run("bump", "cudnn-frontend", "--require", "build", *CELL, code=1).findings("regressed")
    assert "nvrtc.h" in finding["detail"]


def test_the_wheel_records_its_pins(ours, tmp_path):
    ours.run("build", "--wheel", *CELL)
    [wheel] = ours.root.glob("dist/*.whl")
    with zipfile.ZipFile(wheel) as archive:
        pins = json.loads(archive.read("gpuvendor_kernels/pins.json"))
    assert pins["cudnn-frontend"].items() >= ours.pin("cudnn-frontend").items()


@pytest.mark.skipif(not os.environ.get("ROCM_PATH"), reason="ROCM_PATH is not set")
def test_the_rocm_cell_builds(ours):
    report = ours.run("build", "--cell", "rocm", "--json").json
    assert report["cells"][0]["toolchain"]["arch"] == "gfx90a gfx942 gfx1100"
