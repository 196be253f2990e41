"""From findings to a verdict. `safe` needs evidence for every required gate; silence is never enough."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from gpuvendor.verdict import coverage
from gpuvendor.verdict.codes import Code
from gpuvendor.verdict.model import BLOCKING, OPEN, SHOWN, Finding, Report, Verdict
from gpuvendor.verdict.plan import Obstacle

# These are worked out anew each time, since another cell's report may change them.
_ABOUT_ALL_CELLS = (Code.NO_TARGET, Code.HEADER_NOT_READ, Code.SOURCE_NOT_LISTED)


def conclude(report: Report, *, alone: bool = False) -> Report:
    """The report with its verdict, and a finding for each gap in its evidence."""
    kept = tuple(finding for finding in report.findings if finding.code not in _ABOUT_ALL_CELLS)
    findings = (*kept, *_gaps(replace(report, findings=kept)))
    # Only now, since a trial that went wrong has read less than it would.
    if not any(finding.status in (*BLOCKING, *OPEN) for finding in findings):
        findings += tuple(gap for change in report.changes for gap in coverage.findings(report, change))
    verdict: Verdict
    if any(finding.status in BLOCKING for finding in findings):
        verdict = "failed" if alone else "unsafe"
    elif any(finding.status in OPEN for finding in findings):
        verdict = "inconclusive"
    else:
        verdict = "passed" if alone else "safe"
    return replace(report, verdict=verdict, reason="", findings=findings)


def unproved(code: Code, cell: str = "", target: str = "", gate: str = "build", **facts: Any) -> Finding:
    """A required gate that gave no evidence."""
    return Finding(cell, target, gate, "", "not-run", code=code, facts=facts)


def obstructed(obstacle: Obstacle) -> Finding:
    return replace(unproved(Code.CANNOT_JUDGE, gate=obstacle.gate, why=obstacle.detail), case=obstacle.case)


def blocked(report: Report, obstacles: Sequence[Obstacle]) -> Report:
    """The verdict where nothing could be built."""
    return conclude(replace(report, findings=(*map(obstructed, obstacles), *report.findings)))


def would_recur(report: Report) -> bool:
    """Whether it is inconclusive for want of a GPU, a toolchain or a target, as any release would be."""
    is_the_releases_doing = any(
        finding.status == "undecided" or finding.case in ("patches", "fetch") for finding in report.findings
    )
    return report.verdict == "inconclusive" and not is_the_releases_doing


def _gaps(report: Report) -> Iterator[Finding]:
    decisive = (finding for finding in report.findings if finding.status in (*SHOWN, *BLOCKING, *OPEN))
    spoken_for = {(finding.cell, finding.target, finding.gate) for finding in decisive}
    for cell in report.cells:
        for target, gates in cell.required.items():
            for gate in gates:
                if (cell.name, target, gate) not in spoken_for:
                    yield unproved(Code.NOTHING_PASSED, cell.name, target, gate)
    if any(finding.status in OPEN and not finding.cell for finding in report.findings):
        return  # that already says why nothing ran
    busy = [cell for cell in report.cells if any(cell.required.values())]
    covered = {name for cell in busy for name in cell.covers}
    for change in report.changes:
        if change.name not in covered:
            yield replace(unproved(Code.NO_TARGET, pin=change.name), case=change.name)
    if not report.changes and not busy:
        yield unproved(Code.NO_TARGET_RAN)
