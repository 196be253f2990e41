"""The perf gate's rule: which cases are shown to be within the gate or past it, and which need more runs."""

import itertools
import math
import statistics as plain
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import cast

from msgspec.structs import replace

from gpuvendor.verdict import cases, statistics
from gpuvendor.verdict.cases import Judged
from gpuvendor.verdict.model import EVIDENCE, THROUGHPUTS, Measure, Metric, Status
from gpuvendor.verdict.plan import Rules
from gpuvendor.verdict.results import COMMAND, Result, Results, Run

BATCH = 6  # pairs of processes between two looks at the data
# Below these, a ratio says more about the clock and the allocator than about the pin.
FLOORS: dict[Metric, float] = {"plan": 1e-3, "workspace": 4096}
THOROUGH = 24  # pairs in which a slowdown of one process in six hides once in 80
SLOW = 1.25  # a process that takes this many times its pin's median is in the slow tail
SLOW_RATES = 0.02, 1 / 6  # of such processes: on a quiet machine, and added by a fault
TAIL_ODDS = 200  # at which the sequential test accepts the first


def _named(key: str) -> tuple[Metric, str]:
    metric, _, counter = key.partition(" ")
    return cast(Metric, metric), counter


@dataclass
class _Series:
    metric: Metric
    limit: float
    counter: str = ""  # its name, if it is the user's own
    old: list[float] = field(default_factory=list)
    new: list[float] = field(default_factory=list)
    suspected_at: int | None = None  # the pairs after this many are the confirmation
    status: Status = "undecided"
    is_tail: bool = False  # most processes are within the gate, and a few are far slower

    def interval(self, count: int, start: int = 0) -> statistics.Interval:
        floor = FLOORS.get(self.metric, 1e-30)
        pairs = zip(self.old[start:], self.new[start:], strict=True)
        return statistics.interval([math.log(max(new, floor) / max(old, floor)) for old, new in pairs], count)

    def look(self, count: int) -> None:
        if len(self.old) < BATCH:
            return
        whole = self.interval(count)
        self.is_tail = self._has_tail() and whole.low <= self.limit
        if self.is_tail:
            old, new = self.slow
            chance = statistics.chance_of_excess(new, len(self.new), old, len(self.old))
            self.status = "regressed" if chance < statistics.FALSE_ALARM / count / 10 else "undecided"
        elif whole.high <= self.limit * (1 + 1e-12):
            self.status = "improved" if whole.high < 1 / self.limit else "passed"
        elif self.suspected_at is None:
            self.suspected_at = len(self.old) if whole.low > self.limit else None
        elif len(self.old) >= self.suspected_at + BATCH:
            fresh = self.interval(1, self.suspected_at)  # this case was chosen beforehand, so it stands alone
            self.status = "regressed" if min(whole.low, fresh.low) > self.limit else "undecided"

    @property
    def slow(self) -> tuple[int, int]:
        """How many processes of each pin were far slower than their partner makes likely."""
        ratios = [max(new, 1e-30) / max(old, 1e-30) for old, new in zip(self.old, self.new, strict=True)]
        usual = plain.median(ratios)
        far = max(SLOW, math.sqrt(max(ratios) / usual))  # so that a hiccup does not offset a fivefold time
        return sum(each * far < usual for each in ratios), sum(each > usual * far for each in ratios)

    def _has_tail(self) -> bool:
        """Whether what a trimmed mean leaves out takes the mean past the gate, and may be no accident."""
        if self.metric not in ("time", *THROUGHPUTS) or sum(self.new) <= self.limit * sum(self.old):
            return False
        (old, new), runs = self.slow, len(self.new)
        usual = min(0.5, max(SLOW_RATES[0], old / runs))
        faulty = usual + SLOW_RATES[1]
        odds = new * math.log(usual / faulty) + (runs - new) * math.log((1 - usual) / (1 - faulty))
        return new > old and odds < math.log(TAIL_ODDS)

    @property
    def looks_slow(self) -> bool:
        return self.is_tail or self.interval(1).ratio > self.limit

    def judged(self, case: str, count: int, stopped: str) -> Judged:
        ratio, low, high = self.interval(count)
        old, new = plain.median(self.old), plain.median(self.new)
        high = min(high, 1e6)
        measure = Measure(self.metric, old, new, ratio, low, high, self.limit, len(self.old), self.counter)
        noise = f"noise hides the answer: the {measure.name} ratio is between {low:.3f} and {high:.3f}"
        change = 1 / ratio if self.metric in THROUGHPUTS else ratio
        details: dict[Status, str] = {
            "undecided": f"{noise} after {len(self.old)} pairs; {stopped}",
            "regressed": f"{measure.name} is {change - 1:+.1%}, confirmed in fresh processes",
        }
        if self.is_tail:
            ratio = sum(self.new) / sum(self.old)
            old, new = plain.fmean(self.old), plain.fmean(self.new)
            measure = replace(measure, old=old, new=new, ratio=ratio, low=None, high=None)
            tail = f"{self.slow[1]} of {len(self.new)} processes were far slower at the new pin"
            tail += f", and {self.slow[0]} at the old"
            details = {
                "undecided": f"{tail}; {stopped}",
                "regressed": f"{tail}, so the mean is {ratio - 1:+.1%}",
            }
        return Judged(case, self.status, details.get(self.status, ""), measure=measure)


class Samples:
    """The sampler feeds this to learn whether it has enough, and `judge` feeds it the same runs again."""

    def __init__(self, rules: Rules, is_unsafe: bool) -> None:
        self.rules, self.is_unsafe = rules, is_unsafe
        self.series: dict[tuple[str, str], _Series] = {}
        self.wanted: tuple[str, ...] | None = None
        self.grown: set[tuple[str, str]] = set()

    def add(self, old: Results, new: Results) -> None:
        for case, before in old.items():
            after = new[case].metrics if case in new else {}
            for metric in filter(after.__contains__, before.metrics):
                kind, counter = _named(metric)
                series = self.series.setdefault(
                    (case, metric), _Series(kind, self.rules.limits[kind], counter)
                )
                if series.status == "undecided" or (series.status != "regressed" and self.wanted is None):
                    series.status = "undecided"
                    series.old.append(before.metrics[metric])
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
        live = {key: each for key, each in live.items() if not self.rules.excuse(key[0])}
        self.is_unsafe |= any(series.status == "regressed" for series in live.values())
        unsettled = {
            key: series
            for key, series in live.items()
            if series.status == "undecided" and (series.looks_slow or not self.is_unsafe)
        }
        self.wanted, self.grown = tuple(dict.fromkeys(case for case, _ in unsettled)), set()
        return any(series.suspected_at == len(series.old) for series in unsettled.values())


def judge(sides: Sequence[Sequence[Run]], rules: Rules, is_unsafe: bool = False) -> Iterator[Judged]:
    names = dict.fromkeys(case for runs in sides for run in runs for case in run.cases)
    if len(sides) == 1:
        yield from (judged for case in names for judged in _alone(case, sides[0]))
        return
    yield from _faults({case: [_outcome(case, runs) for runs in sides] for case in names})
    samples = Samples(rules, is_unsafe)
    for _, batch in itertools.groupby(zip(*sides, strict=True), lambda pair: pair[0].batch):
        for old, new in batch:
            samples.wanted = old.wanted
            samples.add(old.cases, new.cases)
        samples.look()
    stopped = "use a quieter machine, or raise gate.time_budget"
    stopped = "the verdict was known already" if samples.is_unsafe else stopped
    for (case, metric), series in samples.series.items():
        judged = series.judged(case, len(samples.series), stopped)
        if metric == "time" and judged.status in EVIDENCE and (ratio := _of_means(case, *sides)) > SLOW:
            detail = f"the median holds, but some iterations are so slow that the mean is {ratio - 1:+.0%}"
            judged = judged._replace(status="undecided", detail=detail)
        yield judged


def _of_means(case: str, *sides: Sequence[Run]) -> float:
    """A runner's median hides a slow tail within one process. Means are noisy, so this is the least ratio."""
    old, new = (
        [run.cases[case].mean for run in runs if case in run.cases and run.cases[case].metrics]
        for runs in sides
    )
    return min(new) / max(old) if min(old) > 0 else 0


def _outcome(case: str, runs: Sequence[Run]) -> Result | None:
    """One result for all of a case's runs at one pin."""
    absent = Result("passed") if case == COMMAND else None
    asked = (run for run in runs if run.wanted is None or case in (*run.wanted, COMMAND))
    seen = [run.cases.get(case, absent) for run in asked]
    faults = [each for each in seen if each and each.outcome != "passed"]
    if not any(each and each.outcome == "passed" for each in seen):
        return faults[0] if faults else None
    if faults:
        return replace(faults[0], outcome="flaky")
    return Result("flaky", "some runs did not report it") if None in seen else Result("passed")


def _faults(outcomes: dict[str, list[Result | None]]) -> Iterator[Judged]:
    """The cases that did not give a time in every run."""
    crashed = COMMAND in outcomes and cases.judge(COMMAND, *outcomes[COMMAND]).status == "regressed"
    for case, (old, new) in outcomes.items():
        if new is None and (old is None or crashed):
            continue
        judged = cases.judge(case, old, new)
        if judged.status == "fixed":
            yield Judged(case, "added", "it gave no time at the old pin, so there is nothing to compare")
        elif judged.status != "passed":
            yield judged


def _alone(case: str, runs: Sequence[Run]) -> Iterator[Judged]:
    if (result := _outcome(case, runs)) and result.outcome != "passed":
        yield cases.judge_alone(case, result)
    timed = [run.cases[case].metrics for run in runs if case in run.cases and run.cases[case].metrics]
    for metric in timed[0] if timed else ():
        middle = plain.median(each[metric] for each in timed if metric in each)
        kind, counter = _named(metric)
        yield Judged(case, "passed", measure=Measure(kind, None, middle, counter=counter))
