"""The smoke gate's rule. Failures are run again at both pins, which tells a fault from a flaky case."""

import functools
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from gpuvendor.verdict import cases
from gpuvendor.verdict.cases import Judged
from gpuvendor.verdict.results import COMMAND, Result, Results, Run

RERUNS = 2
_ENDED_WELL = {COMMAND: Result("passed")}  # which a run leaves unsaid where its cases tell how it went


def wanted(sides: Sequence[Sequence[Run]]) -> list[tuple[str, ...]]:
    """The cases that each side should run again."""
    failing = (case for runs in sides for case, each in _settled(runs).items() if each.outcome == "failed")
    return [tuple(dict.fromkeys(failing)) if len(sides[0]) <= RERUNS else ()] * len(sides)


def _settled(runs: Sequence[Run]) -> Results:
    return functools.reduce(_merged, (run.cases for run in runs))


def _merged(first: Results, again: Results) -> Results:
    """A command runs all of its cases again, and one that passed before may fail now."""
    if COMMAND in first or COMMAND in again:
        first, again = _ENDED_WELL | first, _ENDED_WELL | again
    merged = dict(first)
    for case, result in again.items():
        earlier = merged.setdefault(case, result)  # a run that died may have hidden it
        if {earlier.outcome, result.outcome} == {"passed", "failed"}:
            merged[case] = replace(earlier if earlier.outcome == "failed" else result, outcome="flaky")
    return merged


def _ended_badly(results: Results) -> bool:
    return COMMAND in results and results[COMMAND].outcome != "passed"


def judge(sides: Sequence[Sequence[Run]]) -> Iterator[Judged]:
    """Beside cases that launch, one that only asks for support can block a bump but is no evidence for it."""
    first = sides[-1][0].cases
    launches = not all(each.is_query for each in first.values())
    for judged in _judge(sides):
        if not (launches and judged.case in first and first[judged.case].is_query):
            yield judged
        elif judged.status not in ("passed", "skipped"):
            yield judged._replace(status="added") if judged.status == "fixed" else judged


def _judge(sides: Sequence[Sequence[Run]]) -> Iterator[Judged]:
    old, new = _settled(sides[0]), _settled(sides[-1])
    if len(sides) == 1:
        yield from (cases.judge_alone(*each) for each in new.items())
        return
    if _ended_badly(new):
        old = _ENDED_WELL | old
    elif _ended_badly(old) and any(each.outcome == "passed" for each in new.values()):
        new = _ENDED_WELL | new
    crashed = cases.judge(COMMAND, old.get(COMMAND), new.get(COMMAND)).status == "regressed"
    for case in old | new:
        if case in new or not crashed:  # else the crash says why it is missing
            yield cases.judge(case, old.get(case), new.get(case))
