"""Rule 8: `known` means the same failure, of about the same size, and it must hide nothing.

A suite in which most cases did not pass at either pin is no evidence.
"""

from collections.abc import Iterator, Sequence

from gpuvendor.verdict import cases, noise
from gpuvendor.verdict.cases import Judged
from gpuvendor.verdict.codes import Code
from gpuvendor.verdict.noise import Expected
from gpuvendor.verdict.plan import Rules
from gpuvendor.verdict.results import (
    COMMAND,
    CRASH,
    HANG,
    NO_MEMORY,
    NOT_STARTED,
    SANITIZER,
    Result,
    Run,
    TargetResult,
)

_GRAVE = (CRASH, HANG, SANITIZER)
_CANNOT_LOAD = 127  # the exit code of the dynamic loader, and of a shell that finds no such program


def difference(
    old: Sequence[Result], new: Sequence[Result], expect: Expected, *, is_flaky: bool = False
) -> dict[str, str] | None:
    """The facts that set the failures at the new pin apart; None if they are the same.

    A flaky case may have failed too seldom to show what varies, so only its new lines count.
    """
    if kinds := {failure.kind for failure in new} - {failure.kind for failure in old}:
        return {"how": "other kind", "old_kind": old[0].kind, "new_kind": min(kinds)}
    before = [failure.output or failure.detail for failure in old]
    after = [failure.output or failure.detail for failure in new]
    found = noise.difference(before, after, expect, values=not is_flaky, lost_lines=not is_flaky)
    return found._asdict() if found else None


def _failures(case: str, runs: Sequence[Run]) -> list[Result]:
    results = (run.cases.get(case) for run in runs)
    return [result for result in results if result and result.outcome == "failed"]


def _needs_build_machine(failures: Sequence[Result], side: TargetResult, gate: str) -> bool:
    """A case that broke on its way to this machine fails at both pins, and would hide a regression."""
    if not side.built_in:
        return False
    said = "".join(failure.detail + failure.output for failure in failures)
    cannot_load = any(process.code == _CANNOT_LOAD for process in side.checks[gate].graph.processes)
    return cannot_load or any(folder in said for folder in side.built_in)


def confirmed(
    judged: Judged, runs: Sequence[Sequence[Run]], sides: Sequence[TargetResult], gate: str
) -> Judged:
    """A case that failed at both pins, which stays `known` unless there is reason to doubt it."""
    old, new = _failures(judged.case, runs[0]), _failures(judged.case, runs[1])
    if facts := difference(old, new, noise.expected(sides)):
        is_graver = all(failure.kind in _GRAVE for failure in new) and old[0].kind not in _GRAVE
        return judged.instead("regressed" if is_graver else "undecided", Code.FAILS_DIFFERENTLY, **facts)
    if _needs_build_machine(new, sides[-1], gate):
        return judged.instead("undecided", Code.NEEDS_BUILD_MACHINE)
    if new[0].kind == NOT_STARTED:
        return judged.instead("undecided", Code.NOT_STARTED)
    if sides[0].is_unproved:
        return judged.instead("undecided", Code.OLD_SIDE_UNPROVED)
    return judged


def _is_idle(judged: Judged) -> bool:
    """Whether a case compared nothing. One that the library refuses at both pins did ask it."""
    is_skipped = judged.code is Code.SKIPPED and judged.facts["after"] == "skipped"
    return is_skipped or judged.code is Code.KNOWN


def _counts(found: Sequence[Judged], old: Run, new: Run, rules: Rules) -> Iterator[tuple[int, int]]:
    """How many cases compared nothing, and how many there are, as each kind of runner tells it."""
    inner = [cases.judge(case, old.inner.get(case), result) for case, result in new.inner.items()]
    for listed, results in ((found, new.cases), (inner, new.inner)):
        kept = {
            judged.case: judged
            for judged in listed
            if judged.case in results and not rules.excuse(judged.case)
        }
        own = [judged for case, judged in kept.items() if not results[case].owner] or list(kept.values())
        yield sum(map(_is_idle, own)), len(own)
    yield new.tally.skipped, new.tally.passed + new.tally.skipped


def too_few_passed(found: Sequence[Judged], old: Run, new: Run, rules: Rules) -> Iterator[Judged]:
    if any(judged.status not in ("known", "skipped") for judged in found):  # else nothing passed at all
        for idle, total in _counts(found, old, new, rules):
            if idle > rules.max_skipped * total:
                yield Judged("", "undecided", Code.TOO_FEW_PASSED, {"idle": idle, "total": total})
                return


def stopped_early(runs: Sequence[Run]) -> Iterator[Judged]:
    """A failure at both pins that kept later tests from running."""
    whole = [run for run in runs if run.is_whole]
    stops = [run.stop for run in whole if run.stop]
    if stops and len(stops) == len(whole):
        yield Judged(COMMAND, "undecided", Code.STOPPED_EARLY, stops[0]._asdict())


def out_of_memory(found: Sequence[Judged], runs: Sequence[Run]) -> Iterator[Judged]:
    skipped = {judged.case for judged in found if judged.status == "skipped"}
    crowded = {
        case for run in runs for case in skipped & run.cases.keys() if run.cases[case].kind == NO_MEMORY
    }
    if crowded:
        yield Judged("", "undecided", Code.NO_MEMORY, {"count": len(crowded), "example": min(crowded)})
