"""Running a gate at each pin until `verdict` says that it has enough."""

import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from gpuvendor.verdict import perf, signs, smoke
from gpuvendor.verdict.plan import Rules
from gpuvendor.verdict.results import Run

MOST_PAIRS = 120
MOST_RUNS = 200  # in which a case that fails one run in twenty stays quiet once in 28,000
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

    def smoke(self, wanted: Sequence[Wanted]) -> Sequence[Run]:
        """Once on each side, but for one that wants no case."""

    def sample(self, wanted: Wanted, count: int) -> Iterator[Sequence[Run]]:
        """Up to that many rounds of timings, each from one fresh process of each side."""


def run_smoke(runner: Runner, count: int, rules: Rules) -> list[list[Run]]:
    """A failure that shows in only some runs is looked for by repeating the new side, if that is quick."""
    sides: list[list[Run]] = [[] for _ in range(count)]

    def run(wanted: Sequence[Wanted]) -> float:
        started = time.monotonic()
        for runs, asked, done in zip(sides, wanted, runner.smoke(wanted), strict=True):
            runs += [replace(done, wanted=asked)] if asked != () else []
        return time.monotonic() - started

    seconds, left = run([None] * count) / count, rules.repeat_seconds * (count - 1)
    deadline = time.monotonic() + rules.seconds
    while max(map(len, sides)) < MOST_RUNS:
        is_owed = min(map(len, sides)) < smoke.FEWEST
        if any(wanted := smoke.wanted(sides)) and (is_owed or time.monotonic() < deadline):
            run(wanted)
        elif _has_open_sign(sides) and (is_owed or time.monotonic() < deadline):
            run([None] * count)
        elif seconds < left and len(sides[-1]) < smoke.STEADY and not smoke.has_regressed(sides):
            left -= (seconds := run([(), None]))
        else:
            break
    return sides


def _has_open_sign(sides: Sequence[Sequence[Run]]) -> bool:
    """Whether something that no case shows sets the new pin apart, and more runs may show it to be chance."""
    is_due = len(sides) > 1 and min(map(len, sides)) < smoke.STEADY
    return is_due and bool(signs.new_at(*sides)) and not smoke.has_regressed(sides)


def run_perf(runner: Runner, count: int, rules: Rules, is_unsafe: bool = False) -> list[list[Run]]:
    """The first batch and a confirmation always run, whatever the time budget.

    A slow tail is looked for by timing every case in more pairs, if that is quick.
    """
    if count == 1:
        return [[run for [run] in runner.sample(None, ROUNDS_ALONE)]]
    started = time.monotonic()
    deadline, samples, owed = started + rules.seconds, perf.Samples(rules, is_unsafe), True
    sides: list[list[Run]] = [[], []]
    while owed or (samples.wanted != () and time.monotonic() < deadline and len(sides[0]) < MOST_PAIRS):
        batch = len(sides[0])
        for pair in runner.sample(samples.wanted, perf.BATCH):
            samples.add(pair[0].cases, pair[1].cases)
            for runs, run in zip(sides, pair, strict=True):
                runs.append(replace(run, wanted=samples.wanted, batch=batch))
            if not owed and time.monotonic() >= deadline:
                break
        owed, pairs = samples.look(), len(sides[0])
        is_quick = (time.monotonic() - started) * perf.BATCH < rules.repeat_seconds * pairs / 3
        if (
            is_quick
            and pairs == batch + perf.BATCH < perf.THOROUGH
            and samples.series
            and not samples.is_unsafe
        ):
            samples.wanted = None
    return sides
