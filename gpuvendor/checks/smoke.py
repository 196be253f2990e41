"""The smoke gate: run every case on each side, then run the failures again to tell faults from flakes."""

from collections.abc import Callable, Iterator

from gpuvendor.checks.perf import Judged
from gpuvendor.verdict import cases
from gpuvendor.verdict.results import COMMAND, Result, Results

RERUNS = 2

# Given the cases wanted (None for all), gives the results of each side.
Runner = Callable[[list[str] | None], list[Results]]


def check(run: Runner) -> Iterator[Judged]:
    sides = run(None)
    for _ in range(RERUNS):
        if not (suspects := cases.worth_rerunning(sides)):
            break
        for side, again in zip(sides, run(suspects), strict=True):
            for case in (case for case in suspects if case in side):
                side[case] = cases.settle(
                    side[case], again.get(case, Result("passed") if case == COMMAND else None)
                )
            # A run that died the first time hid these.
            side |= {case: result for case, result in again.items() if case not in side and case != COMMAND}
    if len(sides) == 1:
        yield from (Judged(case, *cases.judge_alone(result), result.log) for case, result in sides[0].items())
        return
    old, new = sides
    if COMMAND in new and new[COMMAND].outcome != "passed":
        old.setdefault(COMMAND, Result("passed"))
    elif (
        COMMAND in old
        and old[COMMAND].outcome != "passed"
        and any(each.outcome == "passed" for each in new.values())
    ):
        new[COMMAND] = Result("passed")
    crashed = COMMAND in new and cases.judge(old.get(COMMAND), new[COMMAND])[0] == "regressed"
    for case in old | new:
        if case in new or not crashed:
            yield Judged(
                case, *cases.judge(old.get(case), new.get(case)), new[case].log if case in new else ""
            )
