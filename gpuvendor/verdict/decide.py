"""From findings to a verdict. `safe` needs evidence for every required gate; silence is never enough."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from gpuvendor.verdict.model import BLOCKING, EVIDENCE, OPEN, Finding, Report, Verdict
from gpuvendor.verdict.plan import Obstacle

_UNCOVERED = "no target was built against"
_GATE_NAMES = {"build": "builds", "smoke": "smoke tests", "perf": "perf tests"}


def conclude(report: Report, *, alone: bool = False) -> Report:
    """The report with its verdict, its reason, and a finding for each gap in its evidence."""
    report = replace(
        report, findings=tuple(finding for finding in report.findings if not _is_about_coverage(finding))
    )
    findings = (*report.findings, *_gaps(report))
    blocking = [finding for finding in findings if finding.status in BLOCKING]
    unsettled = [finding for finding in findings if finding.status in OPEN]
    verdict: Verdict
    if blocking:
        verdict = "failed" if alone else "unsafe"
        reason = _summary(blocking, "failed" if alone else "regressed")
    elif unsettled:
        verdict, reason = "inconclusive", _first(unsettled)
    else:
        verdict, reason = "passed" if alone else "safe", _assurance(report, alone)
    return replace(report, verdict=verdict, reason=reason, findings=findings)


def unproved(cell: str, target: str, gate: str, why: str, case: str = "") -> Finding:
    """A required gate that gave no evidence."""
    return Finding(cell, target, gate, case, "not-run", why)


def blocked(report: Report, obstacles: Sequence[Obstacle]) -> Report:
    """The verdict where nothing could be built."""
    findings = tuple(unproved("", "", each.gate, each.detail, each.case) for each in obstacles)
    return conclude(replace(report, findings=(*findings, *report.findings)))


def would_recur(report: Report) -> bool:
    """Whether it is inconclusive for want of a GPU, a toolchain or a target, as any release would be."""
    own_doing = any(
        finding.status == "undecided" or finding.case in ("patches", "fetch") for finding in report.findings
    )
    return report.verdict == "inconclusive" and not own_doing


def _is_about_coverage(finding: Finding) -> bool:
    """Such a gap is worked out anew each time, since another cell's report may close it."""
    return not finding.cell and finding.detail.startswith(_UNCOVERED)


def _gaps(report: Report) -> Iterator[Finding]:
    spoken_for = {
        (finding.cell, finding.target, finding.gate)
        for finding in report.findings
        if finding.status in (*EVIDENCE, *BLOCKING, *OPEN)
    }
    examples = {
        (each.cell, each.target, each.gate): each.detail for each in reversed(report.findings) if each.detail
    }
    for cell in report.cells:
        for target, gates in cell.required.items():
            for gate in gates:
                if (cell.name, target, gate) not in spoken_for:
                    why = examples.get((cell.name, target, gate), "no case ran")
                    yield unproved(cell.name, target, gate, f"nothing passed: {why}")
    explained = any(finding.status in OPEN and not finding.cell for finding in report.findings)
    covered = {name for cell in report.cells if any(cell.required.values()) for name in cell.covers}
    for change in () if explained else report.changes:
        if change.name not in covered:
            remedy = "name it in a target's `uses`"
            if any((each.status, each.case) == ("warning", change.name) for each in report.findings):
                remedy = "no compiler read its files"
            elif report.not_covered:
                remedy = "see the cells that are not covered"
            yield unproved("", "", "build", f"{_UNCOVERED} {change.name}; {remedy}", change.name)
    if not report.changes and not explained and not any(any(cell.required.values()) for cell in report.cells):
        yield unproved("", "", "build", "no target ran; add one to gpuvendor.yaml")


def _places(findings: Sequence[Finding]) -> str:
    cells = list(dict.fromkeys(finding.cell for finding in findings if finding.cell))
    return f" in {', '.join(cells)}" if cells else ""


def _summary(findings: Sequence[Finding], verb: str) -> str:
    nouns = {"build": "build", "static": "static check"}
    distinct = dict.fromkeys(
        (finding.gate, finding.cell, finding.target, finding.case) for finding in findings
    )
    counts = Counter(nouns.get(gate, f"{gate} case") for gate, *_ in distinct)
    parts = [f"{count} {noun}{'s' * (count != 1)}" for noun, count in counts.items()]
    return f"{' and '.join(parts)} {verb}{_places(findings)}"


def _first(findings: Sequence[Finding]) -> str:
    first = findings[0]
    where = " ".join(filter(None, (first.cell, first.target, first.gate, first.case))) if first.cell else ""
    more = f" (and {len(findings) - 1} more)" if len(findings) > 1 else ""
    return ": ".join(filter(None, (where, first.detail.partition("\n")[0]))) + more


def _assurance(report: Report, alone: bool) -> str:
    def gates(findings: Iterable[Finding]) -> str:
        seen = {finding.gate for finding in findings}
        return ", ".join(gate for gate in ("build", "smoke", "perf") if gate in seen)

    shown, waived = report.evidence, (each for each in report.findings if each.status == "not-required")
    reason = f"nothing {'failed' if alone else 'regressed'}{_places(shown)}; ran: {gates(shown)}"
    for each in (each for each in report.changes if len(each.sources_built) < (each.sources or 0)):
        reason += (
            f"; built only {len(each.sources_built)} of the {each.sources} sources that include {each.name}"
        )
    for gate in filter(None, gates(waived).split(", ")):
        partly = any(finding.gate == gate for finding in shown)
        reason += f"; {_GATE_NAMES[gate]} did not run{' everywhere' * partly}"
    return reason
