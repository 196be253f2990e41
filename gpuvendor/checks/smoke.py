"""The smoke gate: run every case on each side, then run the failures again to tell faults from flakes."""

from collections.abc import Callable, Iterator

from gpuvendor.checks.perf import Judged
from gpuvendor.verdict import cases
from gpuvendor.verdict.results import COMMAND, Result, Results

RERUNS = 2
_ENDED_WELL = {COMMAND: Result("passed")}  # which a run leaves unsaid where its cases tell how it went

# Given the cases wanted (None for all), gives the results of each side.
Runner = Callable[[list[str] | None], list[Results]]


def check(run: Runner) -> Iterator[Judged]:
    sides = run(None)
    for _ in range(RERUNS):
        if not (suspects := cases.worth_rerunning(sides)):
            break
        sides = [_merged(side, again) for side, again in zip(sides, run(suspects), strict=True)]
    if len(sides) == 1:
        yield from (Judged(case, *cases.judge_alone(result), result.log) for case, result in sides[0].items())
    else:
        yield from _compared(*sides)


def _merged(first: Results, again: Results) -> Results:
    """A command runs all of its cases again, and one that passed before may fail now."""
    if COMMAND in first or COMMAND in again:
        first, again = _ENDED_WELL | first, _ENDED_WELL | again
    settled = {case: cases.settle(result, again.get(case)) for case, result in first.items()}
    hidden = {case: result for case, result in again.items() if case not in first}  # by a run that died
    return settled | hidden


def _ended_badly(results: Results) -> bool:
    return COMMAND in results and results[COMMAND].outcome != "passed"


def _compared(old: Results, new: Results) -> Iterator[Judged]:
    if _ended_badly(new):
        old = _ENDED_WELL | old
    elif _ended_badly(old) and any(each.outcome == "passed" for each in new.values()):
        new = _ENDED_WELL | new
    crashed = COMMAND in new and cases.judge(old.get(COMMAND), new[COMMAND])[0] == "regressed"
    for case in old | new:
        if case in new:
            yield Judged(case, *cases.judge(old.get(case), new[case]), new[case].log)
        elif not crashed:  # else the crash says why it is missing
            yield Judged(case, *cases.judge(old[case], None))
