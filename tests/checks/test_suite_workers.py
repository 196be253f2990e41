"""The suite's runner, with real workers over kernels that run on the host."""

import os
import threading
from pathlib import Path

import pytest

from gpuvendor.checks import sampling, workers
from gpuvendor.checks.suite import Suite
from gpuvendor.config.settings import Gate, Target
from gpuvendor.environments.run import RunEnvironment
from gpuvendor.executors import here
from gpuvendor.kernels.suite import registry
from gpuvendor.system import console
from gpuvendor.trials.running import rules
from gpuvendor.verdict import perf, smoke

STAND_IN = (Path(__file__).parents[1] / "kernels/kernel_stand_in.py").read_text()
CASES = [name for name in registry.SMOKE if name.startswith("indexing/gather-fp32-i64-")][:2]
TIMED = "indexing/gather-fp32-i64-uniform/r1000n512d64"


@pytest.fixture
def suite(tmp_path):
    def suite(only, *sources):
        sides = []
        for number, source in enumerate(sources):
            (folder := tmp_path / str(number)).mkdir()
            (folder / "gpuvendor_kernels.py").write_text(STAND_IN + source)
            sides.append(RunEnvironment(str(folder), {}, {"PYTHONPATH": (str(folder),)}, str(folder)))
        return Suite(Target(suite=("indexing",)), sides, only, console.Step(), 80 << 30)

    return suite


@pytest.mark.parametrize(
    ("fault", "detail"), [("os.abort()", "crashed: killed by signal 6"), ("signal.pause()", "hung")]
)
def test_a_crash_or_a_hang_is_one_cases_result(suite, monkeypatch, fault, detail):
    ask = workers.Worker.ask

    def impatient(worker, op, **fields):
        """The clock is short only for the request that hangs, once its worker is up."""
        if "pause" in fault and fields.get("case") == CASES[0] and worker.side.cwd.endswith("1"):
            ask(worker, "device")
            return ask(worker, op, patience=0.2, **fields)
        return ask(worker, op, **fields)

    monkeypatch.setattr(workers.Worker, "ask", impatient)
    planted = f"""
import inspect, signal
_gather = gather
def gather(*tensors):
    if any(getattr(frame.frame.f_locals.get("case"), "id", "") == {CASES[0]!r} for frame in inspect.stack(0)):
        {fault}
    _gather(*tensors)
"""
    judged = list(smoke.judge(sampling.run_smoke(suite(CASES, "", planted), 2)))
    assert [each.status for each in judged] == ["regressed", "passed"]
    assert detail in judged[0].detail


def test_kernels_that_no_longer_load(suite):
    [judged] = smoke.judge(
        sampling.run_smoke(suite(CASES[:1], "", "raise ImportError('undefined symbol')"), 2)
    )
    assert (judged.status, judged.detail) == ("regressed", "undefined symbol")


def test_every_metric_is_measured_on_both_sides(suite):
    slower = "def stop_timer(): return 1.1\ndef newest_plan(): return dict(seconds=0.5, workspace=1 << 20)\n"
    [(old, new)] = suite([TIMED], "", slower).sample(None, 1)
    old, new = ({case: each.metrics for case, each in side.items()} for side in (old, new))
    assert old[TIMED].pop("host") > 0 and new[TIMED].pop("host") > 0
    assert old == {TIMED: {"time": 1.0, "plan": 0.25, "workspace": 192}}
    assert new == {TIMED: {"time": 1.1, "plan": 0.5, "workspace": 1 << 20}}


def test_a_perf_case_that_is_no_longer_supported(suite, monkeypatch):
    monkeypatch.setattr(perf, "BATCH", 2)
    runs = sampling.run_perf(suite([TIMED], "", "FAULT = 'unsupported'"), 2, rules(Gate()))
    judged = perf.judge(runs, rules(Gate()))
    assert [(each.case, each.status) for each in judged] == [(TIMED, "regressed")]


def test_two_runs_never_hold_one_gpu():
    gpus, entered = [here.Gpu("a test's GPU", "sm_90", f"test-{os.getuid()}", 0, "")], threading.Event()

    def second():
        with here.exclusive(gpus):
            entered.set()

    with here.exclusive(gpus):
        (waiter := threading.Thread(target=second)).start()
        assert not entered.wait(0.3)
    waiter.join()
    assert entered.is_set()
