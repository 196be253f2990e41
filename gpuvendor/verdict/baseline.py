"""Which old side to believe when the working tree has changes: the last commit, or the tree itself.

Code that was adapted to the new pin fails at the old, where its faults would pass for known. The last commit
may lack the tests, or may not build. So one is tried first, and the other where the first leaves doubt.
"""

from gpuvendor.verdict.model import Report


def is_in_doubt(report: Report, *, is_commit: bool) -> bool:
    """Whether the other old side could say more."""
    if not report.project.read:
        return False
    if report.verdict == "unsafe":  # unless the changes do not compile, whichever the pin
        return is_commit and all(each.gate == "build" for each in report.regressions)
    seen = {(each.status, each.gate == "perf") for each in report.findings}
    telling = {("added", True)} if is_commit else {("known", False), ("known", True), ("added", True)}
    return report.verdict == "inconclusive" or bool(seen & telling)


def _compared(report: Report) -> set[tuple[str, str, str]]:
    return {(each.cell, each.target, each.gate) for each in report.findings if each.status == "passed"}


def chosen(first: Report, second: Report) -> Report:
    """The second clears nothing that the first has left undecided, unless the first old side did not work."""
    if second.verdict == "unsafe":
        return second
    if first.verdict == "unsafe":
        broken = {(each.cell, each.target, each.gate) for each in second.findings if each.status == "known"}
        is_own_fault = all((each.cell, each.target, each.gate) in broken for each in first.regressions)
        return second if is_own_fault else first
    idle = _compared(second) - _compared(first)
    undecided = (each for each in first.findings if each.status == "undecided")
    is_explained = all(
        (each.cell, each.target, each.gate) in idle
        and not each.detail.startswith(("vanished", "newly skipped"))
        for each in undecided
    )
    return second if idle and is_explained else first
