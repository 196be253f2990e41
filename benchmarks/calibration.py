"""How often the smoke and perf gates are wrong.

    python benchmarks/calibration.py simulate   # any machine; the perf statistics alone
    python benchmarks/calibration.py tail       # the same, with one process in six five times slower
    python benchmarks/calibration.py flaky      # any machine; the smoke gate's sequential test
    python benchmarks/calibration.py gpu        # from this repository's root; the built-in suite

Each compares a pin with itself, and with a fault planted in one case.
"""

import argparse
import itertools
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from msgspec.structs import replace

from gpuvendor.checks import sampling
from gpuvendor.checks.sampling import Wanted
from gpuvendor.config import project as projects
from gpuvendor.config.settings import Gate
from gpuvendor.system import cache, process
from gpuvendor.trials import running
from gpuvendor.trials.checkout import Checkout
from gpuvendor.trials.scope import Scope
from gpuvendor.trials.trial import Pins, Question, Trial
from gpuvendor.verdict import gates, judge, perf
from gpuvendor.verdict.cases import Judged
from gpuvendor.verdict.graph import File, Graph, PinFile, Process
from gpuvendor.verdict.model import CellReport, Change, Finding, Report, State
from gpuvendor.verdict.noise import Expected
from gpuvendor.verdict.plan import Plan, Rules
from gpuvendor.verdict.results import (
    BuildResult,
    CheckResult,
    Result,
    Run,
    TargetResult,
    TrialResult,
    UsedPin,
)
from gpuvendor.workflows import judging

SLOWDOWN = 1.05
SIMULATED_CASES = 100
PLANTED = "indexing/gather-bf16-i64-uniform/r65536n524288d128"
# The slow side's workers gather 5% more rows, which is real work for the GPU.
PLANT = f"""
from dataclasses import replace
from gpuvendor.kernels.suite.registry import PERF
PERF[{PLANTED!r}] = replace(PERF[{PLANTED!r}], count=round(PERF[{PLANTED!r}].count * {SLOWDOWN}))
"""

# A check that reads the pin, so that the judge takes its cases as evidence.
READS_PIN = Graph((File("lib.h", pinned=(PinFile("lib", "lib.h"),)),), (Process("test", reads=(0,)),))


def sides_of(gate: str, runs: Sequence[Sequence[Run]]) -> list[TargetResult]:
    return [
        TargetResult(
            BuildResult(Result("passed")),
            pins={"lib": UsedPin(label, moved=True)},
            checks={gate: CheckResult(tuple(side), READS_PIN)},
        )
        for label, side in zip(("old", "new"), runs, strict=True)
    ]


def verdict_of(gate: str, runs: Sequence[Sequence[Run]], rules: Rules) -> Report:
    """The whole judge, on the made-up runs of one gate."""
    cell = CellReport("host", "host", {"app": (gate,)})
    report = Report(
        verdict="inconclusive", changes=(Change("lib", State("old"), State("new")),), cells=(cell,)
    )
    plan = Plan(report, rules, gates={"app": (gate,)}, moved={"host": {"app": ("lib",)}})
    return judge.judge(plan, {"host": [TrialResult({"app": side}) for side in sides_of(gate, runs)]})


def timed(sample: Callable, gate: Gate) -> list[list[Run]]:
    """The perf gate's runs on made-up times. `sample` yields pairs, with metrics or a Result by case."""

    def result(given: dict | Result) -> Result:
        return given if isinstance(given, Result) else Result("passed", metrics=given)

    def pairs(wanted: Wanted, count: int) -> Iterator[list[Run]]:
        for pair in sample(wanted, count):
            yield [Run({case: result(given) for case, given in side.items()}) for side in pair]

    return sampling.run_perf(
        SimpleNamespace(sample=pairs, is_repeated=True), 2, running.rules(gate), Expected()
    )


def compare(sample: Callable, gate: Gate) -> list[Judged]:
    """The perf gate's findings on made-up times, with no repeats."""
    gate = replace(gate, repeat_budget="0s")
    return list(perf.judge(timed(sample, gate), running.rules(gate)))


def simulated(seed: int, slowdown: float, share: float = 1, is_quick: bool = False) -> Report:
    """A machine that drifts, processes that each have their own luck, and one time in fifty disturbed."""
    random = np.random.default_rng(seed)
    spread = random.uniform(0.002, 0.015, SIMULATED_CASES)
    drift, turn = 0.0, 0

    def process_times(side: int) -> dict:
        nonlocal drift
        drift += random.normal(0.001, 0.004)
        disturbed = (random.random(SIMULATED_CASES) < 0.02) * random.exponential(0.3, SIMULATED_CASES)
        seconds = np.exp(drift + random.normal(0, spread) + disturbed)
        seconds[0] *= slowdown if side and (share == 1 or random.random() < share) else 1
        return {str(case): {"time": float(time)} for case, time in enumerate(seconds)}

    def sample(wanted: list[str] | None, count: int) -> Iterator[tuple[dict, dict]]:
        nonlocal turn
        for _ in range(count):
            turn += 1
            timed = {side: process_times(side) for side in ((0, 1) if turn % 2 else (1, 0))}
            yield timed[0], timed[1]

    gate = Gate(repeat_budget="1h" if is_quick else "0s")
    return verdict_of("perf", timed(sample, gate), running.rules(gate))


def flaky(seed: int, planted: bool, others: int = 10) -> Report:
    """A command whose cases each fail one run in twenty at any pin. A planted one fails half the time."""
    random = np.random.default_rng(seed)
    rules = running.rules(Gate())

    def run(side: int) -> Run:
        rates = dict.fromkeys(map(str, range(1, others + 1)), 0.05)
        if planted:
            rates["0"] = 0.5 if side else 0
        cases = {
            case: Result("failed" if random.random() < rate else "passed") for case, rate in rates.items()
        }
        has_failed = any(result.outcome == "failed" for result in cases.values())
        command = Result("failed", kind="exit code 1") if has_failed else Result("passed")
        return Run(cases, command=command, has_result_file=True, has_failed_case=has_failed)

    def doubts(runs: Sequence[Sequence[Run]]) -> tuple[str, ...]:
        return gates.doubtful(sides_of("smoke", runs), rules)

    runner = SimpleNamespace(smoke=lambda wanted: [run(0), run(1)], is_repeated=True)
    return verdict_of("smoke", sampling.run_smoke(runner, 2, rules, Expected(), doubts), rules)


def tally(runs: int, culprit: str, compare: Callable[[int, bool], Report]) -> None:
    """The two kinds take turns, so a run that is interrupted still says something of both."""
    columns = ("safe", "unsafe", "inconclusive", "culprit named", "others named", "seconds")
    rows = {planted: dict.fromkeys(columns, 0.0) for planted in (False, True)}
    try:
        for number, planted in itertools.product(range(runs), rows):
            started, row = time.monotonic(), rows[planted]
            report = compare(number, planted)
            named = {finding.case for finding in report.regressions}
            row[report.verdict] += 1
            row["culprit named"] += planted and culprit in named
            row["others named"] += bool(named - {culprit} if planted else named)
            row["seconds"] += time.monotonic() - started
    finally:
        for planted, row in rows.items():
            counts = ", ".join(f"{column} {count:.0f}" for column, count in row.items())
            print(f"{'planted' if planted else 'a pin with itself'}: {counts}", flush=True)


def on_gpu(runs: int, cell: str) -> None:
    project = projects.load(Path.cwd())
    scope = Scope(cells=(cell,), require="perf", skip_smoke=True)
    with ExitStack() as stack:
        trial = Trial(Pins(project), Checkout(project), {})
        plan, [job], _ = running.prepare(stack, project, Question(trial, trial, ()), scope)
        [task], folder = job.tasks, cache.temporary()
        side = task.sides[0]
        (folder / "sitecustomize.py").write_text(PLANT)
        slow = replace(side, paths={"PYTHONPATH": (*side.paths["PYTHONPATH"], str(folder))})

        def compare(number: int, planted: bool) -> Report:
            sides = (side, slow if planted else side)
            checked = judging.finish(plan, [replace(job, tasks=(replace(task, sides=sides),))])
            print(
                f"{number + 1} {'planted' if planted else 'itself'}",
                checked.cells[0].gpu,
                *checked.cells[0].notes,
                *map(_describe, filter(_stands_out, checked.findings)),
                sep="  ",
                flush=True,
            )
            return checked

        tally(runs, PLANTED, compare)


def _stands_out(finding: Finding) -> bool:
    return finding.status not in ("passed", "not-required") or (
        finding.measure is not None and finding.measure.pairs > perf.BATCH
    )


def _describe(finding: Finding) -> str:
    measure, figures = finding.measure, finding.detail
    if measure and measure.low is not None:
        interval = f"{measure.low:.3f} to {measure.high:.3f}, {measure.pairs} pairs"
        figures = f"{measure.metric} {measure.ratio:.3f} ({interval})"
    return f"[{finding.case} {finding.status}: {figures}]"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("mode", choices=["simulate", "tail", "flaky", "gpu"])
    parser.add_argument("--runs", type=int, help="comparisons of each kind; 20 on a GPU, else 1000 or more")
    parser.add_argument("--cell", default="cuda-gcc")
    asked = parser.parse_args()
    if asked.mode == "gpu":
        return on_gpu(asked.runs or 20, asked.cell)
    runs = asked.runs or (5000 if asked.mode == "simulate" else 1000)
    kinds = {
        "simulate": lambda seed, planted: simulated(seed, SLOWDOWN**planted),
        "tail": lambda seed, planted: simulated(seed, 5.0**planted, 1 / 6, is_quick=True),
        "flaky": lambda seed, planted: flaky(seed, planted, 0 if planted and seed % 2 else 10),
    }
    return tally(runs, "0", lambda seed, planted: kinds[asked.mode](seed + runs * planted, planted))


if __name__ == "__main__":
    try:
        main()
    finally:
        process.finish(interrupted=sys.exception() is not None)
        cache.release()
