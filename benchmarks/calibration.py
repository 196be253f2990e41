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
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from msgspec.structs import replace

from gpuvendor.checks import sampling
from gpuvendor.config import project as projects
from gpuvendor.config.settings import Gate
from gpuvendor.system import cache, process
from gpuvendor.trials import running
from gpuvendor.trials.checkout import Checkout
from gpuvendor.trials.scope import Scope
from gpuvendor.trials.trial import Pins, Question, Trial
from gpuvendor.verdict import perf, smoke
from gpuvendor.verdict.model import Finding
from gpuvendor.verdict.results import Result, Run

SLOWDOWN = 1.05
SIMULATED_CASES = 100
PLANTED = "indexing/gather-bf16-i64-uniform/r65536n524288d128"
# The slow side's workers gather 5% more rows, which is real work for the GPU.
PLANT = f"""
from dataclasses import replace
from gpuvendor.kernels.suite.registry import PERF
PERF[{PLANTED!r}] = replace(PERF[{PLANTED!r}], count=round(PERF[{PLANTED!r}].count * {SLOWDOWN}))
"""

Outcome = list[tuple[str, str]]  # each metric's case and status


def compare(sample: Callable, gate: Gate, repeat_seconds: float = 0) -> list[perf.Judged]:
    """The perf gate on made-up times. `sample` yields pairs, each with metrics or a Result by case."""

    def results(side: dict) -> Run:
        return Run(
            {
                case: each if isinstance(each, Result) else Result("passed", metrics=each)
                for case, each in side.items()
            }
        )

    runner = SimpleNamespace(sample=lambda *asked: ([*map(results, pair)] for pair in sample(*asked)))
    rules = replace(running.rules(gate), repeat_seconds=repeat_seconds)
    return list(perf.judge(sampling.run_perf(runner, 2, rules), rules))


def simulated(seed: int, slowdown: float, share: float = 1, is_quick: bool = False) -> Outcome:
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
        return {str(case): {"time": float(each)} for case, each in enumerate(seconds)}

    def sample(wanted: list[str] | None, count: int) -> Iterator[tuple[dict, dict]]:
        nonlocal turn
        for _ in range(count):
            turn += 1
            timed = {side: process_times(side) for side in ((0, 1) if turn % 2 else (1, 0))}
            yield timed[0], timed[1]

    return [(judged.case, judged.status) for judged in compare(sample, Gate(), 1e6 * is_quick)]


def flaky(seed: int, planted: bool, others: int = 10) -> Outcome:
    """Cases that each fail one run in twenty at any pin, and one that never did. Each run has them all."""
    random = np.random.default_rng(seed)

    def run(side: int) -> Run:
        rates = [0.5 * (planted and side), 0, *[0.05] * others]
        return Run(
            {
                str(case): Result("failed" if random.random() < rate else "passed")
                for case, rate in enumerate(rates)
            }
        )

    runner = SimpleNamespace(smoke=lambda wanted: [run(0), run(1)])
    judged = smoke.judge(sampling.run_smoke(runner, 2, running.rules(Gate())))
    return [(each.case, each.status) for each in judged]


def tally(runs: int, culprit: str, compare: Callable[[int, bool], Outcome]) -> None:
    """The two kinds take turns, so a run that is interrupted still says something of both."""
    columns = ("safe", "unsafe", "inconclusive", "culprit named", "others named", "seconds")
    rows = {planted: dict.fromkeys(columns, 0.0) for planted in (False, True)}
    try:
        for number, planted in itertools.product(range(runs), rows):
            started, row = time.monotonic(), rows[planted]
            outcome = compare(number, planted)
            named = {case for case, status in outcome if status == "regressed"}
            is_open = not outcome or any(status in ("undecided", "not-run") for _, status in outcome)
            row["unsafe" if named else "inconclusive" if is_open else "safe"] += 1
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

        def compare(number: int, planted: bool) -> Outcome:
            sides = (side, slow if planted else side)
            checked = running.finish(plan, [replace(job, tasks=(replace(task, sides=sides),))])
            print(
                f"{number + 1} {'planted' if planted else 'itself'}",
                checked.cells[0].gpu,
                *checked.cells[0].notes,
                *map(_describe, filter(_stands_out, checked.findings)),
                sep="  ",
                flush=True,
            )
            return [(finding.case, finding.status) for finding in checked.findings]

        tally(runs, PLANTED, compare)


def _stands_out(finding: Finding) -> bool:
    return finding.status not in ("passed", "not-required") or (
        finding.measure is not None and finding.measure.pairs > perf.BATCH
    )


def _describe(finding: Finding) -> str:
    each = finding.measure
    figures = (
        f"{each.metric} {each.ratio:.3f} ({each.low:.3f} to {each.high:.3f}, {each.pairs} pairs)"
        if each
        else finding.detail
    )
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
