"""Running a gate at each pin until `verdict` says that it has enough."""

import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from gpuvendor.verdict import perf, smoke
from gpuvendor.verdict.plan import Rules
from gpuvendor.verdict.results import Results, Run

MOST_PAIRS = 120
ROUNDS_ALONE = 3

Wanted = tuple[str, ...] | None  # None for all cases


class Selection(NamedTuple):
    """Which of a target's cases a run is for."""

    only: Sequence[str] = ()  # globs
    seed: int = 0  # of the suite's generated cases
    sweep: float = 0.0  # seconds for which it goes on drawing them
    workload: Mapping[str, int] = {}  # the user's own cases, and how often each is called


class Runner(Protocol):
    """Runs one target's cases on each side. It may run more of them than are wanted."""

    traces: list[Path]

    def smoke(self, wanted: Sequence[Wanted]) -> list[Results]:
        """Once on each side, but for one that wants no case."""

    def sample(self, wanted: Wanted, count: int) -> Iterator[Sequence[Results]]:
        """Up to that many rounds of timings, each from one fresh process of each side."""


def run_smoke(runner: Runner, count: int) -> list[list[Run]]:
    sides = [[Run(cases)] for cases in runner.smoke([None] * count)]
    while any(wanted := smoke.wanted(sides)):
        for runs, asked, cases in zip(sides, wanted, runner.smoke(wanted), strict=True):
            runs += [Run(cases, asked)] if asked else []
    return sides


def run_perf(runner: Runner, count: int, rules: Rules, is_unsafe: bool = False) -> list[list[Run]]:
    """The first batch and a confirmation always run, whatever the time budget."""
    if count == 1:
        return [[Run(cases) for [cases] in runner.sample(None, ROUNDS_ALONE)]]
    deadline = time.monotonic() + rules.seconds
    samples, owed = perf.Samples(rules, is_unsafe), True
    sides: list[list[Run]] = [[], []]
    while owed or (samples.wanted and time.monotonic() < deadline and len(sides[0]) < MOST_PAIRS):
        batch = len(sides[0])
        for pair in runner.sample(samples.wanted, perf.BATCH):
            samples.add(*pair)
            for runs, cases in zip(sides, pair, strict=True):
                runs.append(Run(cases, samples.wanted, batch))
            if not owed and time.monotonic() >= deadline:
                break
        owed = samples.look()
    return sides
