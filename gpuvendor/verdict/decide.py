"""From findings to a verdict. `safe` needs evidence for every required gate; silence is never enough."""

from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from gpuvendor.verdict.model import BLOCKING, EVIDENCE, OPEN, Finding, Report, Verdict


def conclude(report: Report, *, alone: bool = False) -> Report:
    """The report with its verdict, its reason, and a finding for each gap in its evidence."""
    findings = (*report.findings, *_gaps(report))
    blocking = [finding for finding in findings if finding.status in BLOCKING]
    unsettled = [finding for finding in findings if finding.status in OPEN]
    verdict: Verdict
    if blocking:
        verdict, reason = "failed" if alone else "unsafe", _summary(blocking, "failed" if alone else "regressed")
    elif unsettled:
        verdict, reason = "inconclusive", _first(unsettled)
    else:
        verdict, reason = "passed" if alone else "safe", _assurance(findings, alone)
    return replace(report, verdict=verdict, reason=reason, findings=findings)


def _gaps(report: Report) -> Iterator[Finding]:
    spoken_for = {
        (finding.cell, finding.target, finding.gate)
        for finding in report.findings
        if finding.status in (*EVIDENCE, *BLOCKING, *OPEN)
    }
    for cell in report.cells:
        for target, gates in cell.required.items():
            for gate in gates:
                if (cell.name, target, gate) not in spoken_for:
                    yield Finding(cell.name, target, gate, "", "not-run", "nothing passed, so nothing is shown")
    explained = any(finding.status in OPEN and not finding.cell for finding in report.findings)
    covered = {name for cell in report.cells if any(cell.required.values()) for name in cell.covers}
    for change in () if explained else report.changes:
        if change.name not in covered:
            detail = f"no target was built against {change.name}; name it in a target's `uses`"
            yield Finding("", "", "build", change.name, "not-run", detail)
    if not report.changes and not explained and not any(any(cell.required.values()) for cell in report.cells):
        yield Finding("", "", "build", "", "not-run", "no target ran; add one to gpuvendor.yaml")


def _places(findings: Sequence[Finding]) -> str:
    cells = list(dict.fromkeys(finding.cell for finding in findings if finding.cell))
    return f" in {', '.join(cells)}" if cells else ""


def _summary(findings: Sequence[Finding], verb: str) -> str:
    nouns = {"build": "build", "static": "static check"}
    counts = Counter(nouns.get(finding.gate, f"{finding.gate} case") for finding in findings)
    parts = [f"{count} {noun}{'s' * (count != 1)}" for noun, count in counts.items()]
    return f"{' and '.join(parts)} {verb}{_places(findings)}"


def _first(findings: Sequence[Finding]) -> str:
    first = findings[0]
    where = " ".join(filter(None, (first.cell, first.target, first.gate, first.case))) if first.cell else ""
    more = f" (and {len(findings) - 1} more)" if len(findings) > 1 else ""
    return ": ".join(filter(None, (where, first.detail.partition("\n")[0]))) + more


def _assurance(findings: Sequence[Finding], alone: bool) -> str:
    def gates(*statuses: str) -> str:
        seen = {finding.gate for finding in findings if finding.status in statuses}
        return ", ".join(gate for gate in ("build", "smoke", "perf") if gate in seen)

    shown = [finding for finding in findings if finding.status in EVIDENCE]
    reason = f"nothing {'failed' if alone else 'regressed'}{_places(shown)}; ran: {gates(*EVIDENCE)}"
    return reason + (f"; not run everywhere: {left}" if (left := gates("not-required")) else "")
