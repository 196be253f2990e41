"""One report from several: of the cells of one move, or of the moves of several dependencies."""

from collections.abc import Mapping

from msgspec.structs import replace

from gpuvendor.errors import BadInput
from gpuvendor.verdict import decide
from gpuvendor.verdict.model import CellReport, Finding, Report, State, Tried, Verdict

_GRAVEST_FIRST: tuple[Verdict, ...] = ("unsafe", "inconclusive", "safe", "up-to-date")


def _subject(report: Report) -> list[tuple[object, ...]]:
    """Without digests, which may differ from one platform to another."""
    return sorted(
        (each.name, *(f"{pin.version} {pin.commit}" for pin in (each.old, each.new)))
        for each in report.changes
    )


def of_cells(reports: Mapping[str, Report]) -> Report:
    """By the name of each one's file. A cell that the verdict needs and no report has leaves it open."""
    (first_file, first), *_ = reports.items()
    owners: dict[str, str] = {}
    for file, report in reports.items():
        if (report.project.commit, report.project.edits) != (first.project.commit, first.project.edits):
            raise BadInput(
                f"{file} is about another state of the project than {first_file}",
                "Give the reports of one commit.",
            )
        if _subject(report) != _subject(first):
            raise BadInput(f"{file} is about other pins than {first_file}", "Give the reports of one move.")
        if report.partial or report.tried:
            raise BadInput(
                f"{file} is not the report of whole cells for one move",
                "Run it without --case, --target, --all or --newest-safe.",
            )
        for cell in report.cells:
            if owners.setdefault(cell.name, file) != file:
                raise BadInput(
                    f"{file} and {owners[cell.name]} both report the cell {cell.name}", "Give each cell once."
                )
    every = reports.values()
    if all(report.verdict == "up-to-date" for report in every):
        return first
    needed = tuple(dict.fromkeys(cell for report in every for cell in report.project.cells))
    missing = [
        Finding(cell, "", "build", "", "not-run", "no report was given for this cell")
        for cell in needed
        if cell not in owners
    ]
    general = [finding for report in every for finding in report.findings if not finding.cell]
    findings = [
        *dict.fromkeys(general),
        *(finding for report in every for finding in report.findings if finding.cell),
        *missing,
    ]
    merged = replace(
        first,
        applied=any(report.applied for report in every),
        findings=tuple(findings),
        cells=tuple(cell for report in every for cell in report.cells),
        not_covered={},
        notes=tuple(dict.fromkeys(note for report in every for note in report.notes)),
        project=replace(first.project, cells=needed),
    )
    return decide.conclude(merged, alone=not first.changes)


def of_dependencies(reports: Mapping[str, Report], pins: Mapping[str, State]) -> Report:
    """By the name of each one's dependency. The gravest verdict stands for all."""
    every = reports.values()
    tried = [
        Tried(name, report.changes[0].new if report.changes else pins[name], report.verdict, report.reason)
        for name, report in reports.items()
    ]
    verdicts = {
        verdict: [step.name for step in tried if step.verdict == verdict] for verdict in _GRAVEST_FIRST
    }
    cells: dict[str, CellReport] = {}
    for cell in (cell for report in every for cell in report.cells):
        known = cells.get(cell.name, CellReport(cell.name, cell.backend))
        cells[cell.name] = replace(
            cell,
            required=known.required | cell.required,
            covers=known.covers + cell.covers,
            builds=known.builds + cell.builds,
        )
    moved = [name for name, report in reports.items() if report.applied]
    return Report(
        verdict=next((verdict for verdict, names in verdicts.items() if names), "up-to-date"),
        reason="; ".join(f"{', '.join(names)} {verdict}" for verdict, names in verdicts.items() if names)
        or "there are no dependencies",
        applied=bool(moved),
        changes=tuple(change for report in every for change in report.changes),
        findings=tuple(finding for report in every for finding in report.findings),
        cells=tuple(cells.values()),
        not_covered={cell: why for report in every for cell, why in report.not_covered.items()},
        notes=(
            *([f"moved: {', '.join(moved)}"] if moved else []),
            *(note for report in every for note in report.notes),
        ),
        tried=tuple(tried),
    )
