"""Trouble at the new pin that no case shows: a program that ends badly, a sanitizer's report, a lost test.

A sign counts if every run at the new pin shows it more often than any run at the old. So what merely varies
from run to run is overlooked, given enough runs.
"""

from collections.abc import Iterator, Sequence

from gpuvendor.verdict.results import Run


def new_at(old: Sequence[Run], new: Sequence[Run]) -> str:
    """The first such sign, in words."""
    return next(_described(old, new), "") if old and new else ""


def _described(old: Sequence[Run], new: Sequence[Run]) -> Iterator[str]:
    for sign in new[0].signs:
        before = max(run.signs.get(sign, 0) for run in old)
        if (after := min(run.signs.get(sign, 0) for run in new)) > before:
            how = f"{after} times at the new pin and {before} at the old" if before else "at the new pin only"
            yield f"{sign} {how}"
    if (after := max(run.passed for run in new)) < (before := min(run.passed for run in old)):
        yield f"its output counts {after} passed tests at the new pin and {before} at the old"
    # A runner's exit code, and the programs that its cases start, may change with the cases that fail.
    if _failing(old) == _failing(new):
        came = set.intersection(*(set(run.exits) for run in new))
        for ending in sorted(came.difference(*(run.exits for run in old))):
            yield f"{ending} at the new pin only"


def _failing(runs: Sequence[Run]) -> set[str]:
    return {case for run in runs for case, each in run.cases.items() if each.outcome in ("failed", "flaky")}
