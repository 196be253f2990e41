"""The worker's protocol, and that it sees each kind of fault, over a stand-in for the kernels."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from gpuvendor.kernels.suite import registry

SMOKE = next(name for name in registry.SMOKE if name.startswith("indexing/gather-fp32-i64-"))
PERF = "indexing/gather-fp32-i64-uniform/r1000n512d64"


@pytest.fixture
def ask(tmp_path):
    shutil.copy(Path(__file__).with_name("kernel_stand_in.py"), tmp_path / "gpuvendor_kernels.py")

    def ask(*requests, fault=""):
        path = os.pathsep.join([str(tmp_path), str(Path(registry.__file__).parents[3])])
        result = subprocess.run(
            [sys.executable, "-m", "gpuvendor.kernels.suite.worker"],
            input="".join((r if isinstance(r, str) else json.dumps(r)) + "\n" for r in requests),
            env=os.environ | {"PYTHONPATH": path, "STAND_IN_FAULT": fault},
            capture_output=True,
            text=True,
            check=True,
        )
        return [json.loads(line) for line in result.stdout.splitlines()]

    return ask


@pytest.mark.parametrize(
    ("fault", "status", "detail", "restart"),
    [
        ("", "passed", "", False),
        ("wrong", "failed", "at (0, 0), expected", False),
        ("unwritten", "failed", "rows is NaN", False),
        ("before", "failed", "memory just outside rows", False),
        ("after", "failed", "memory just outside rows", False),
        ("input", "failed", "the input table was changed", False),
        ("unsteady", "failed", "differs between two launches", False),
        ("index", "failed", "index 7 was out of range", False),
        ("error", "failed", "planted here", False),
        ("sticky", "failed", "illegal memory access", True),
        ("unsupported", "unsupported", "planted here", False),
        ("memory", "skipped", "out of memory", True),
        ("no-gpu", "skipped", "no GPU here", False),
    ],
)
def test_check(ask, fault, status, detail, restart):
    (reply,) = ask({"op": "check", "case": SMOKE}, fault=fault)
    assert (reply["status"], reply["restart"]) == (status, restart)
    assert detail in reply["detail"]


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        ("wrong", "wrong value"),
        ("error", "refusal"),
        ("unsupported", "refusal"),
        ("sticky", "crash"),
        ("memory", "memory"),
    ],
)
def test_a_failure_has_a_kind(ask, fault, kind):
    assert ask({"op": "check", "case": SMOKE}, fault=fault)[0]["kind"] == kind


@pytest.mark.parametrize(
    ("fault", "detail"), [("", ""), ("unwritten", "rows is NaN at (6999, 0)"), ("after", "just outside rows")]
)
def test_a_repeated_case_is_checked_to_its_end(ask, fault, detail):
    (reply,) = ask(
        {"op": "check", "case": "indexing/gather-fp32/rows=5,count=7,width=3,repeat=1000"}, fault=fault
    )
    assert (reply["status"], reply["engine"]) == ("failed" if fault else "passed", "plain")
    assert detail in reply["detail"]


def test_timing_brackets_one_launch_and_keeps_one_set_of_buffers(ask):
    prepare, release = ({"op": op, "case": PERF} for op in ("prepare", "release"))
    first, again, timed, released, anew = ask(
        prepare, prepare, {"op": "time", "case": PERF, "runs": 3}, release, prepare
    )
    assert (first["plan"], first["workspace"]) == (0.25, 64 * 3)
    assert first == again == anew
    assert timed["time"] == [1, 1, 1]
    assert len(timed["host"]) == 3 and min(timed["host"]) > 0
    assert released["status"] == "passed"


def test_kernels_that_do_not_load_are_told_from_a_missing_gpu(ask, tmp_path):
    assert ask({"op": "device"}, fault="no-gpu") == [{"error": "no GPU here"}]
    (tmp_path / "gpuvendor_kernels.py").write_text("raise ImportError('undefined symbol')")
    device, check = ask({"op": "device"}, {"op": "check", "case": SMOKE})
    assert device == {"error": "undefined symbol", "load": True}
    assert check["status"] == "failed"


def test_a_senseless_request_is_answered_and_never_passes(ask):
    replies = ask(
        "{", "[]", {"op": "check", "case": "conv/none"}, {"op": "check", "case": "conv/fwd/batch=0"}
    )
    assert [list(reply) for reply in replies] == [["error"]] * 4


def test_the_suite_holds_the_known_faults():
    assert len(registry.SMOKE) >= 150
    assert {
        "sdpa/bwd-bf16-neg/b2h4d64/s64",
        "sdpa/bwd-bf16-neg/b2h4d64/q128k64",
        "sdpa/bwd-bf16-x10/b20h4d32/s4",
        "sdpa/bwd-bf16/b2h4d64/s1",
    } <= registry.SMOKE.keys()
