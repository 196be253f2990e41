"""Rule 10: the old side is a state that worked.

With uncommitted changes that state is the last commit, since code that was adapted to the new pin fails at
the old, where its faults would pass for known. But the last commit may lack the tests, or may not build.
"""

from gpuvendor.verdict.codes import Code
from gpuvendor.verdict.model import OPEN, Report

_WORKED_AT_OLD_PIN = (
    Code.PASSED,
    Code.FLAKY,
    Code.FLAKY_AT_OLD,
    Code.FLAKY_NOW_FAILS,
    Code.NEWLY_FLAKY,
    Code.MORE_FLAKY,
    Code.FLAKY_DIFFERENTLY,
    Code.WITHIN_GATE,
    Code.NOISY,
    Code.SLOW_PROCESSES,
    Code.SLOW_MEAN,
    Code.VANISHED,
    Code.NEWLY_SKIPPED,
)
_FAILED_AT_OLD_PIN = (
    Code.FIXED,
    Code.KNOWN,
    Code.FAILS_DIFFERENTLY,
    Code.NEITHER_BUILDS,
    Code.NO_OLD_TIME,
    Code.OLD_SIDE_UNPROVED,
    Code.FAILS_WITHOUT_BASELINE,
    Code.ADDED,
)


def old_side_failed(report: Report) -> bool:
    """Whether some gate did not work at all on the old side, and no other gate leaves anything open."""
    if report.verdict == "unsafe" or not report.project.read:
        return False
    worked, failed, unsettled = set(), set(), set()
    for finding in report.findings:
        gate = finding.cell, finding.target, finding.gate
        if finding.code in _WORKED_AT_OLD_PIN:
            worked.add(gate)
        if finding.code in _FAILED_AT_OLD_PIN:
            failed.add(gate)
        if finding.status in OPEN:
            unsettled.add(gate)
    return bool(failed - worked) and not unsettled & worked


def may_blame_the_edits(report: Report) -> bool:
    """Whether all that regressed are builds, which the uncommitted changes may break whichever the pin."""
    gates = {finding.gate for finding in report.regressions}
    return gates == {"build"} and bool(report.project.read)


def are_to_blame(with_edits: Report, report: Report) -> bool:
    """Whether each build that regressed fails in the same way at the old pin, given the same changes."""
    known = {
        (found.cell, found.target, found.gate) for found in with_edits.findings if found.code is Code.KNOWN
    }
    return all((found.cell, found.target, found.gate) in known for found in report.regressions)
