"""What a GitHub Actions log gets besides the screen: each section whole and folded, and annotations."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from gpuvendor.report import outline, wording
from gpuvendor.system import console
from gpuvendor.verdict.codes import Code
from gpuvendor.verdict.model import BLOCKING, OPEN, Finding, Report

ANNOTATIONS = 10  # of each level; GitHub drops a step's later ones


class _Annotation(NamedTuple):
    level: Literal["error", "warning"]
    title: str
    message: str
    file: str = ""  # from the top of the repository
    line: int = 0


def fold_sections(report: Report) -> None:
    first, rest = outline.by_urgency(report)
    for section in (*first, *rest):
        with console.folded(f"{section.title} ({outline.size(section.entries)})"):
            for entry in section.entries:
                lines = [*entry.lines, *entry.command.splitlines()]
                console.say("\n".join([entry.title, *(f"  {line}" for line in lines)]))


def annotate(report: Report) -> None:
    """Mark the project's lines that fail or warn. Those with a line come first, as GitHub shows so few."""
    every = (annotation for finding in report.findings for annotation in _annotations(report, finding))
    # One line that fails alike in several cells or cases is marked once.
    distinct = {(mark.file, mark.line, mark.message): mark for mark in every}
    for level in ("error", "warning"):
        marks = sorted(
            (mark for mark in distinct.values() if mark.level == level), key=lambda mark: not mark.file
        )
        for mark in marks[:ANNOTATIONS]:
            console.annotate(mark.level, mark.message, title=mark.title, file=mark.file, line=mark.line)


def _annotations(report: Report, finding: Finding) -> Iterator[_Annotation]:
    if finding.status not in (*BLOCKING, *OPEN) and finding.code is not Code.NEW_WARNING:
        return
    level: Literal["error", "warning"] = "warning"
    if finding.status in BLOCKING and report.accepted is None:
        level = "error"
    title = f"{finding.status}: {wording.place(finding)}"
    message = wording.local(finding.detail).partition("\n")[0]
    lines = [(message, line) for line in finding.facts.get("own", ())]
    lines += [(cause["error"], line) for cause in finding.facts.get("causes", ()) for line in cause["own"]]
    for text, line in lines:
        yield _Annotation(level, title, text, line["file"], line["line"])
    if not lines and finding.status in BLOCKING:
        yield _Annotation(level, title, message)
