"""The perf gate: sample until each case is shown to be within the gate or past it."""

import math
import statistics as plain
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from gpuvendor.checks import statistics
from gpuvendor.config import values
from gpuvendor.config.settings import Gate
from gpuvendor.verdict import cases
from gpuvendor.verdict.model import Measure, Metric, Status
from gpuvendor.verdict.results import COMMAND, Result

BATCH = 6  # pairs of processes between two looks at the data
MOST_PAIRS = 120
ROUNDS_ALONE = 3
# Below these, a ratio says more about the clock and the allocator than about the pin.
FLOORS: dict[Metric, float] = {"time": 1e-15, "host": 1e-15, "plan": 1e-3, "workspace": 4096}

Timings = dict[str, dict[Metric, float] | Result]
Round = Sequence[Timings]  # one fresh process of each side
# Given the cases still wanted (None for all) and a count, yields up to that many rounds.
Sampler = Callable[[list[str] | None, int], Iterator[Round]]


class Judged(NamedTuple):
    case: str
    status: Status
    detail: str = ""
    log: str = ""
    measure: Measure | None = None


@dataclass
class _Series:
    metric: Metric
    limit: float
    old: list[float] = field(default_factory=list)
    new: list[float] = field(default_factory=list)
    suspected_at: int | None = None  # the pairs after this many are the confirmation
    status: Status = "undecided"

    def interval(self, count: int, start: int = 0) -> statistics.Interval:
        floor = FLOORS[self.metric]
        pairs = zip(self.old[start:], self.new[start:], strict=True)
        return statistics.interval([math.log(max(new, floor) / max(old, floor)) for old, new in pairs], count)

    def look(self, count: int) -> None:
        if len(self.old) < BATCH:
            return
        whole = self.interval(count)
        if whole.high <= self.limit * (1 + 1e-12):
            self.status = "improved" if whole.high < 1 / self.limit else "passed"
        elif self.suspected_at is None:
            self.suspected_at = len(self.old) if whole.low > self.limit else None
        elif len(self.old) >= self.suspected_at + BATCH:
            fresh = self.interval(1, self.suspected_at)  # this case was chosen beforehand, so it stands alone
            self.status = "regressed" if min(whole.low, fresh.low) > self.limit else "undecided"

    @property
    def looks_slow(self) -> bool:
        return self.interval(1).ratio > self.limit

    def judged(self, case: str, count: int, stopped: str) -> Judged:
        ratio, low, high = self.interval(count)
        old, new = plain.median(self.old), plain.median(self.new)
        measure = Measure(self.metric, old, new, ratio, low, min(high, 1e6), self.limit, len(self.old))
        noise = f"noise hides the answer: the {self.metric} ratio is between {low:.3f} and {measure.high:.3f}"
        details: dict[Status, str] = {
            "undecided": f"{noise} after {len(self.old)} pairs; {stopped}",
            "regressed": f"{self.metric} is {ratio - 1:+.1%}, confirmed in fresh processes",
        }
        return Judged(case, self.status, details.get(self.status, ""), measure=measure)


class _Samples:
    def __init__(self, gate: Gate, is_unsafe: bool) -> None:
        allowed = {
            "time": gate.slowdown,
            "host": gate.host_slowdown,
            "plan": gate.host_slowdown,
            "workspace": gate.memory,
        }
        self.limits = {metric: 1 + values.fraction(percent) for metric, percent in allowed.items()}
        self.gate, self.is_unsafe = gate, is_unsafe
        self.series: dict[tuple[str, Metric], _Series] = {}
        self.rounds: list[tuple[Round, list[str] | None]] = []
        self.wanted: list[str] | None = None
        self.grown: set[tuple[str, Metric]] = set()

    def add(self, old: Timings, new: Timings) -> None:
        self.rounds.append(((old, new), self.wanted))
        for case, before in old.items():
            if isinstance(before, dict) and isinstance(after := new.get(case), dict):
                for metric in filter(after.__contains__, before):
                    series = self.series.setdefault((case, metric), _Series(metric, self.limits[metric]))
                    if series.status == "undecided":
                        series.old.append(before[metric])
                        series.new.append(after[metric])
                        self.grown.add((case, metric))

    def look(self) -> bool:
        """Settle what can be settled, and say whether a new suspicion waits to be confirmed.

        A case that has stopped giving times is not asked for again. Once the bump is known to be unsafe,
        only those are that may be further regressions.
        """
        for key in self.grown:
            self.series[key].look(len(self.series))
        live = {key: each for key, each in self.series.items() if key in self.grown}
        live = {key: each for key, each in live.items() if not self.gate.excuse(key[0])}
        self.is_unsafe |= any(series.status == "regressed" for series in live.values())
        unsettled = {
            key: series
            for key, series in live.items()
            if series.status == "undecided" and (series.looks_slow or not self.is_unsafe)
        }
        self.wanted, self.grown = list(dict.fromkeys(case for case, _ in unsettled)), set()
        return any(series.suspected_at == len(series.old) for series in unsettled.values())


def compare(sample: Sampler, gate: Gate, *, is_unsafe: bool = False) -> list[Judged]:
    """The first batch and a confirmation always run, whatever the time budget."""
    deadline = time.monotonic() + values.seconds(gate.time_budget)
    samples, owed = _Samples(gate, is_unsafe), True
    while owed or (samples.wanted and time.monotonic() < deadline and len(samples.rounds) < MOST_PAIRS):
        for sides in sample(samples.wanted, BATCH):
            samples.add(*sides)
            if not owed and time.monotonic() >= deadline:
                break
        owed = samples.look()
    stopped = "use a quieter machine, or raise gate.time_budget"
    stopped = "the verdict was known already" if samples.is_unsafe else stopped
    judged = (
        series.judged(case, len(samples.series), stopped) for (case, _), series in samples.series.items()
    )
    return [*_faults(samples.rounds), *judged]


def _outcome(runs: Sequence[dict[Metric, float] | Result | None]) -> Result | None:
    """One result for all of a case's runs at one pin."""
    faults = [run for run in runs if isinstance(run, Result)]
    if not any(isinstance(run, dict) for run in runs):
        return faults[0] if faults else None
    if faults or None in runs:
        return (
            Result("flaky", faults[0].detail, faults[0].log)
            if faults
            else Result("flaky", "some runs did not report it")
        )
    return Result("passed")


def _faults(seen: Sequence[tuple[Round, list[str] | None]]) -> Iterator[Judged]:
    """The cases that did not give a time in every run."""
    names = dict.fromkeys(case for sides, _ in seen for side in sides for case in side)
    outcomes = {}
    for case in names:
        rounds = [sides for sides, wanted in seen if wanted is None or case in (*wanted, COMMAND)]
        absent: dict[Metric, float] | None = {} if case == COMMAND else None
        outcomes[case] = [_outcome([sides[side].get(case, absent) for sides in rounds]) for side in (0, 1)]
    crashed = COMMAND in outcomes and cases.judge(*outcomes[COMMAND])[0] == "regressed"
    for case, (old, new) in outcomes.items():
        if (old is None and new is None) or (crashed and new is None):
            continue
        status, detail = cases.judge(old, new)
        if status == "fixed":
            yield Judged(case, "added", "it gave no time at the old pin, so there is nothing to compare")
        elif status != "passed":
            yield Judged(case, status, detail, new.log if new else "")


def measure(sample: Sampler) -> Iterator[Judged]:
    """The times of one pin alone."""
    rounds = [sides[0] for sides in sample(None, ROUNDS_ALONE)]
    for case in dict.fromkeys(case for timings in rounds for case in timings):
        runs = [timings.get(case, {} if case == COMMAND else None) for timings in rounds]
        result, timed = _outcome(runs), [run for run in runs if isinstance(run, dict)]
        assert result
        if result.outcome != "passed":
            yield Judged(case, *cases.judge_alone(result), result.log)
        for metric in timed[0] if timed else ():
            yield Judged(
                case, "passed", measure=Measure(metric, None, plain.median(run[metric] for run in timed))
            )
