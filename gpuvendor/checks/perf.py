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
        elif (
            len(self.old) >= self.suspected_at + BATCH
            and self.interval(count, self.suspected_at).low > self.limit
        ):
            self.status = "regressed"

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


def compare(
    sample: Sampler, gate: Gate, *, hurry: bool = False, clock: Callable[[], float] = time.monotonic
) -> list[Judged]:
    """The first batch and a confirmation always run. With `hurry`, nothing more does."""
    allowed = {
        "time": gate.slowdown,
        "host": gate.host_slowdown,
        "plan": gate.host_slowdown,
        "workspace": gate.memory,
    }
    deadline = clock() + (0 if hurry else values.seconds(gate.time_budget))
    series: dict[tuple[str, Metric], _Series] = {}
    seen: list[tuple[Round, list[str] | None]] = []
    wanted: list[str] | None = None
    while wanted is None or wanted:
        owed = wanted is None or any(each.suspected_at == len(each.old) for each in series.values())
        if not owed and (clock() >= deadline or len(seen) >= MOST_PAIRS):
            break
        pairs_before = sum(len(each.old) for each in series.values())
        for old, new in sample(wanted, BATCH):
            seen.append(((old, new), wanted))
            for case, before in old.items():
                if isinstance(before, dict) and isinstance(after := new.get(case), dict):
                    for metric in (metric for metric in before if metric in after):
                        each = series.setdefault(
                            (case, metric), _Series(metric, 1 + values.fraction(allowed[metric]))
                        )
                        if each.status == "undecided":
                            each.old.append(before[metric])
                            each.new.append(after[metric])
            if not owed and clock() >= deadline:
                break
        if pairs_before == sum(len(each.old) for each in series.values()):
            break
        unsettled = {key: each for key, each in series.items() if each.status == "undecided"}
        for each in unsettled.values():
            each.look(len(series))
        wanted = list(
            dict.fromkeys(
                case
                for (case, _), each in unsettled.items()
                if each.status == "undecided" and not gate.excuse(case)
            )
        )
        for (case, _), each in unsettled.items():
            each.suspected_at = each.suspected_at if case in wanted and each.status == "undecided" else None
    stopped = "the verdict was known already" if hurry else "use a quieter machine, or raise gate.time_budget"
    return [*_faults(seen), *(each.judged(case, len(series), stopped) for (case, _), each in series.items())]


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
        if status in ("passed", "fixed") and old != new:
            yield Judged(case, "skipped", "it gave no time at the old pin, so there is nothing to compare")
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
