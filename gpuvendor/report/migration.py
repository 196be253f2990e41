"""Gives codes to the findings of a report of release 0.1.0, where merging and showing it depend on them."""

from msgspec.structs import replace

from gpuvendor.verdict.codes import Code
from gpuvendor.verdict.model import Finding, Report


def _code(finding: Finding, moved: set[str]) -> Code:
    if not finding.cell and finding.detail.startswith("no target was built against"):
        return Code.NO_TARGET
    if finding.detail == "no report was given for this cell":
        return Code.REPORT_MISSING
    if (finding.gate, finding.status) == ("build", "warning") and finding.case in moved:
        return Code.TARGET_NOT_REACHED
    if finding.gate == "static" and finding.case.startswith("licence/"):
        return Code.LICENCE
    return Code.NONE


def with_codes(report: Report) -> Report:
    moved = {change.name for change in report.changes}
    findings = (
        finding if finding.code else replace(finding, code=_code(finding, moved))
        for finding in report.findings
    )
    return replace(report, findings=tuple(findings))
