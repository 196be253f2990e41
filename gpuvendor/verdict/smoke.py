"""The smoke gate's rule. A case that fails is run again, until a fault is told from a flaky case.

A case that fails only sometimes at the new pin is flaky only once the old pin has been seen to fail in the
same way, and the new is shown to be no worse or far from failing half the time. So the runs go on until then,
or until the new pin is shown to be worse.
"""

import math
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from gpuvendor.verdict import cases, known, statistics
from gpuvendor.verdict.cases import Judged
from gpuvendor.verdict.codes import Code
from gpuvendor.verdict.noise import Expected
from gpuvendor.verdict.results import COMMAND, Result, Run

FEWEST = 3  # runs of a case that has failed
STEADY = 8  # runs that a case which fails half the time survives once in 256
RARE, OFTEN = 0.05, 0.5  # the two rates that the sequential test tells apart
ODDS = 200  # at which it accepts the first
WORSE = 0.001  # the chance of calling an equal rate worse, at one look
ALIKE_FROM = 40  # runs at each pin, after which rates that cannot be told apart are equal
_ENDED_WELL = Result("passed")  # which a run leaves unsaid where its cases tell how it went


class _History:
    """One case's results at one pin."""

    def __init__(self, case: str, runs: Sequence[Run]) -> None:
        absent = _ENDED_WELL if case == COMMAND else None
        self.results = [result for run in runs if (result := run.cases.get(case, absent))]
        self.failures = [result for result in self.results if result.outcome in ("failed", "flaky")]
        has_passed = any(result.outcome in ("passed", "flaky") for result in self.results)
        self.is_mixed = bool(self.failures) and has_passed

    def __len__(self) -> int:
        return len(self.results)

    @property
    def rate(self) -> float:
        return len(self.failures) / max(1, len(self))

    @property
    def is_rare(self) -> bool:
        """Wald's sequential probability ratio test."""
        count = len(self.failures)
        odds = count * math.log(RARE / OFTEN) + (len(self) - count) * math.log((1 - RARE) / (1 - OFTEN))
        return odds >= math.log(ODDS)

    @property
    def cannot_repeat(self) -> bool:
        """As when its first run leaves a folder that the next wants to make."""
        return len(self) > FEWEST and all(result.outcome == "failed" for result in self.results[1:])

    @property
    def settled(self) -> Result | None:
        if self.is_mixed:
            return replace(self.failures[0], outcome="flaky")
        return next(iter(self.failures or self.results), None)


class _Case:
    def __init__(self, case: str, sides: Sequence[Sequence[Run]], expect: Expected) -> None:
        self.expect = expect
        self.old, self.new = _History(case, sides[0]), _History(case, sides[-1])
        self.is_spent = (
            self.old.cannot_repeat and self.new.cannot_repeat and self.old.is_mixed and self.is_shared
        )
        if self.is_spent:  # only its first runs say anything
            self.old, self.new = _History(case, sides[0][:1]), _History(case, sides[-1][:1])

    @property
    def is_shared(self) -> bool:
        """Whether the old pin has shown the failure too."""
        old, new = self.old.failures, self.new.failures
        return bool(old) and not known.difference(old, new, self.expect, is_flaky=True)

    @property
    def chance(self) -> float:
        return statistics.chance_of_excess(
            len(self.new.failures), len(self.new), len(self.old.failures), len(self.old)
        )

    @property
    def is_no_worse(self) -> bool:
        is_alike = min(len(self.old), len(self.new)) >= ALIKE_FROM and self.chance > 0.05
        return self.new.is_rare or self.new.rate <= self.old.rate or is_alike

    def wants(self) -> tuple[bool, bool]:
        """Whether each pin should run it again."""
        old, new = self.old, self.new
        if self.is_spent or not (old.failures or new.failures):
            return False, False
        if min(len(old) or FEWEST, len(new) or FEWEST) < FEWEST:
            return 0 < len(old) < FEWEST, 0 < len(new) < FEWEST
        if not old or not new.is_mixed or (old.failures and not old.is_mixed):
            is_open = old.is_mixed and bool(new.failures)  # it may be no more than a run of bad luck
            return is_open and len(old) < STEADY, is_open and len(new) < STEADY
        is_worse = len(new.failures) >= STEADY and self.chance < WORSE
        if is_worse or old.results[0].outcome in ("skipped", "unsupported"):
            return False, False
        if self.is_no_worse and (new.is_rare or len(new) >= STEADY):
            return not self.is_shared, False
        return True, True

    def judged(self, case: str) -> Judged:
        judged = cases.judge(case, self.old.settled, self.new.settled)
        if not self.new.is_mixed or not self.old:
            return judged
        counts = {
            "old_failures": len(self.old.failures),
            "old_runs": len(self.old),
            "new_failures": len(self.new.failures),
            "new_runs": len(self.new),
        }
        if judged.status == "flaky" and not self.is_shared:
            return judged.instead("undecided", Code.FLAKY_DIFFERENTLY, **counts)
        if judged.status == "flaky" and not self.is_no_worse:
            return judged.instead("undecided", Code.MORE_FLAKY, **counts)
        return judged.instead(judged.status, judged.code, **counts)


def wanted(sides: Sequence[Sequence[Run]], expect: Expected) -> list[tuple[str, ...]]:
    """The cases that each side should run again."""
    results = (item for runs in sides for run in runs for item in run.cases.items())
    failing = dict.fromkeys(case for case, result in results if result.outcome in ("failed", "flaky"))
    if len(sides) == 1:
        return [tuple(failing) if len(sides[0]) < FEWEST else ()]
    wants = {case: _Case(case, sides, expect).wants() for case in failing}

    def is_futile(case: str, runs: Sequence[Run]) -> bool:
        asked = [run for run in runs if case in (run.wanted or ())][-FEWEST:]
        return case != COMMAND and len(asked) == FEWEST and all(case not in run.cases for run in asked)

    return [
        tuple(case for case in failing if wants[case][side] and not is_futile(case, runs))
        for side, runs in enumerate(sides)
    ]


def has_regressed(sides: Sequence[Sequence[Run]], expect: Expected) -> bool:
    return any(judged.status == "regressed" for judged in judge(sides, expect))


def judge(sides: Sequence[Sequence[Run]], expect: Expected) -> Iterator[Judged]:
    """Beside cases that launch, one that only asks for support can block a bump but is no evidence for it."""
    first = sides[-1][0].cases
    has_launches = not all(result.is_query for result in first.values())
    for judged in _judge(sides, expect):
        if not (has_launches and judged.case in first and first[judged.case].is_query):
            yield judged
        elif judged.status == "fixed":
            yield judged._replace(status="added")
        elif judged.status not in ("passed", "skipped"):
            yield judged


def _judge(sides: Sequence[Sequence[Run]], expect: Expected) -> Iterator[Judged]:
    names = dict.fromkeys(case for runs in sides for run in runs for case in run.cases)
    if len(sides) == 1:
        for case in names:
            if result := _History(case, sides[0]).settled:
                yield cases.judge_alone(case, result)
        return
    judged = {case: _Case(case, sides, expect).judged(case) for case in names}
    old, new = sides[0][0].cases, sides[1][0].cases
    if COMMAND in judged and judged[COMMAND].status in ("passed", "fixed") and COMMAND not in new:
        if not any(result.outcome == "passed" for result in new.values()):  # it ended well, but ran no case
            judged[COMMAND] = cases.judge(COMMAND, old.get(COMMAND), None)
        elif COMMAND not in old:
            del judged[COMMAND]
    elif COMMAND in judged and COMMAND not in old and judged[COMMAND].status == "passed":
        judged[COMMAND] = cases.judge(COMMAND, None, new[COMMAND])  # it used to report cases
    vanished = {case for case in old if not _History(case, sides[1])}
    worked = [case for case in vanished if old[case].outcome == "passed"]
    is_cut_off = COMMAND in judged and judged[COMMAND].status == "regressed"
    for case in new.keys() - old.keys() - {COMMAND}:
        # A runner that cannot load a module reports the module in place of its cases.
        if _History(case, sides[1]).rate == 1 and any(name.startswith(f"{case}.") for name in worked):
            judged[case], is_cut_off = cases.judge(case, _ENDED_WELL, new[case]), True
    yield from (found for case, found in judged.items() if not (is_cut_off and case in vanished))
