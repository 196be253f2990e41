"""Putting a verdict in words: the detail of each finding, the reason, and each cell's notes."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from gpuvendor.report import details, wording
from gpuvendor.verdict.codes import Code
from gpuvendor.verdict.model import BLOCKING, OPEN, CellReport, Finding, Report

_GAPS = (Code.NOTHING_PASSED, Code.NO_TARGET)
_GATE_NAMES = {"build": "builds", "smoke": "smoke tests", "perf": "perf tests"}


def worded(report: Report) -> Report:
    """The report with words wherever `verdict` has left only codes."""
    findings = [
        finding
        if finding.detail or finding.code in _GAPS
        else replace(finding, detail=details.detail(finding))
        for finding in report.findings
    ]
    report = replace(report, findings=tuple(findings))
    findings = [
        replace(finding, detail=_gap(report, finding)) if finding.code in _GAPS else finding
        for finding in findings
    ]
    cells = (
        replace(cell, notes=tuple(dict.fromkeys([*cell.notes, *_notes(report, cell)])))
        for cell in report.cells
    )
    report = replace(report, findings=tuple(findings), cells=tuple(cells))
    return replace(report, reason=_reason(report))


def _gap(report: Report, gap: Finding) -> str:
    if gap.code is Code.NOTHING_PASSED:
        place = gap.cell, gap.target, gap.gate
        others = (found for found in report.findings if (found.cell, found.target, found.gate) == place)
        example = next((found.detail for found in others if found.detail and found.code not in _GAPS), "")
        return f"nothing passed: {example or 'no case ran'}"
    unused = (
        found for found in report.findings if found.code in (Code.TARGET_NOT_REACHED, Code.PIN_NOT_USED)
    )
    remedy = "name it in a target's `uses`"
    if any((found.case, found.status) == (gap.case, "warning") for found in unused):
        remedy = "nothing that was compiled or tested comes from its files"
    elif report.not_covered:
        remedy = "see the cells that are not covered"
    return f"no target was built against {gap.case}; {remedy}"


def _notes(report: Report, cell: CellReport) -> Iterator[str]:
    for target, forced in cell.forced.items():
        moves = (f"{name} ({old or 'absent'} to {new or 'absent'})" for name, (old, new) in forced.items())
        yield f"{target}: besides the pins, the two sides had to differ in {', '.join(moves)}"
    for target, sources in cell.sources.items():
        parts = [f"{sources.compiled} compiled"]
        for number, what in ((sources.failed, "failed"), (sources.unaffected, "proved unaffected")):
            if number:
                parts.append(f"{number} {what}")
        if left := sources.total - sources.compiled - sources.failed - sources.unaffected:
            parts.append(f"{left} not tried")
        yield f"{target}: of {wording.count(sources.total, 'source')}, {', '.join(parts)}; nothing was linked"
    if cell.from_bundle and any(
        (found.cell, found.status) == (cell.name, "known") for found in report.findings
    ):
        yield "it ran from a bundle: check that the known failures also fail where it was built"


def _reason(report: Report) -> str:
    verb = "failed" if report.verdict in ("passed", "failed") else "regressed"
    if blocking := [finding for finding in report.findings if finding.status in BLOCKING]:
        return _summary(blocking, verb)
    if unsettled := [finding for finding in report.findings if finding.status in OPEN]:
        return _first(unsettled)
    return _assurance(report, verb)


def _places(findings: Sequence[Finding]) -> str:
    cells = list(dict.fromkeys(finding.cell for finding in findings if finding.cell))
    return f" in {', '.join(cells)}" if cells else ""


def _summary(findings: Sequence[Finding], verb: str) -> str:
    nouns = {"build": "build", "static": "static check"}
    distinct = dict.fromkeys(
        (finding.gate, finding.cell, finding.target, finding.case) for finding in findings
    )
    counts = Counter(nouns.get(gate, f"{gate} case") for gate, *_ in distinct)
    parts = [wording.count(count, noun) for noun, count in counts.items()]
    return f"{' and '.join(parts)} {verb}{_places(findings)}"


def _first(findings: Sequence[Finding]) -> str:
    first = findings[0]
    where = wording.place(first) if first.cell else ""
    more = f" (and {len(findings) - 1} more)" if len(findings) > 1 else ""
    return ": ".join(filter(None, (where, first.detail.partition("\n")[0]))) + more


def _gates(findings: Iterable[Finding]) -> list[str]:
    seen = {finding.gate for finding in findings}
    return [gate for gate in _GATE_NAMES if gate in seen]


def _assurance(report: Report, verb: str) -> str:
    shown = report.evidence
    ran = "the compiler, and no linker" if report.is_compile_only else ", ".join(_gates(shown))
    parts = [f"nothing {verb}{_places(shown)}", f"ran: {ran}"]
    for change in report.changes:
        if len(change.sources_built) < (change.sources or 0):
            built = f"{len(change.sources_built)} of the {change.sources} sources"
            parts.append(f"built only {built} that include {change.name}")
    for gate in _gates(finding for finding in report.findings if finding.status == "not-required"):
        parts.append(f"{_GATE_NAMES[gate]} did not run" + (" everywhere" if gate in _gates(shown) else ""))
    for gate in _gates(finding for finding in report.findings if finding.code is Code.GATE_NOT_REACHED):
        if gate not in _gates(shown):
            parts.append(f"the {_GATE_NAMES[gate]} use nothing that comes from the pin")
    return "; ".join(parts)
