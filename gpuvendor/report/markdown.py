"""A report for a pull request. Text from outside is set as code, where no markup, link or mention acts."""

import re
from collections.abc import Iterator

from gpuvendor.report import outline, wording
from gpuvendor.report.outline import Section
from gpuvendor.system import console
from gpuvendor.verdict.model import Report

SIZE_LIMIT = 65_536  # GitHub's, for the body of a pull request or a comment
DETAIL_LINES = 6

# Entries in a section and characters in a line, until the page fits. The last always does.
_ROOM = ((200, 1000), (100, 400), (50, 400), (25, 300), (10, 300), (5, 200), (2, 100), (1, 60), (0, 60))
_MARKS = {"bad": "\N{CROSS MARK} ", "open": "\N{WARNING SIGN}\ufe0f ", "good": "\u2705 ", "plain": ""}


def render(report: Report) -> str:
    first, rest = outline.by_urgency(report)
    rest += [outline.pins(report), outline.machines(report)]
    for room, width in _ROOM:
        blocks = [*_head(report, room, width)]
        for section in first:
            blocks += _section(section, room, width, folded=False)
        blocks += _grid(report, room, width)
        for section in rest:
            blocks += _section(section, room, width, folded=True)
        blocks += _logs(report, room, width)
        page = "\n\n".join(blocks) + "\n"
        if len(page.encode()) <= SIZE_LIMIT:
            break
    return page


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def code(text: str, width: int) -> str:
    line = console.one_line(text, width)
    fence, gap = _fence(line, 1), " " if "`" in line else ""
    return f"{fence}{gap}{line}{gap}{fence}" if line else ""


def block(lines: list[str], indent: str = "") -> str:
    fence = _fence("\n".join(lines), 3)
    return "\n".join(indent + line for line in (f"{fence}text", *lines, fence))


def _head(report: Report, room: int, width: int) -> Iterator[str]:
    yield f"## {_MARKS[outline.verdict_tone(report)]}gpuvendor: {report.headline}"
    yield from filter(None, (code(line, 400) for line in (wording.reason(report), *outline.summary(report))))
    for step in outline.advice(report)[:room]:
        if len(step.command) <= 4 * width:
            yield block([f"# {console.one_line(step.title, width)}", *step.command.split("\n")])


def _grid(report: Report, room: int, width: int) -> Iterator[str]:
    if grid := outline.grid(report):
        rows = [["cell", *outline.GATES], ["---"] * (1 + len(outline.GATES))]
        for cell, gates in list(grid.items())[:room]:
            name = code(cell, width).replace("|", "\\|")
            rows.append([name, *(_MARKS[gate.tone] + gate.text for gate in gates)])
        yield "\n".join(f"| {' | '.join(row)} |" for row in rows)
        yield from _more(len(grid) - room)


def _more(left: int) -> list[str]:
    return [f"... and {left} more, in the JSON and HTML reports."] if left > 0 else []


def _section(section: Section, room: int, width: int, *, folded: bool) -> list[str]:
    if not section.entries:
        return []
    items = []
    for entry in section.entries[:room]:
        count = max(DETAIL_LINES, entry.least_lines)
        lines = [code(line, width) for line in (entry.title, *entry.lines[:count])]
        items.append("- " + "<br>".join([*lines, *_more(len(entry.lines) - count)]))
        if entry.command and section.tone in ("bad", "open") and len(entry.command) <= 4 * width:
            items[-1] += "\n" + block(entry.command.split("\n"), "  ")
    title = f"{section.title} ({outline.size(section.entries)})"
    shown, hidden = ([], items) if folded else (items[: outline.UNFOLDED], items[outline.UNFOLDED :])
    body = [*filter(None, ["\n".join(hidden)]), *_more(outline.size(section.entries[room:]))]
    if folded:
        return _folded(title, body)
    more = _folded(f"{outline.size(section.entries[outline.UNFOLDED : room])} more", body) if hidden else body
    return [f"### {_MARKS[section.tone]}{title}", "\n".join(shown), *more]


def _folded(title: str, blocks: list[str]) -> list[str]:
    return [f"<details><summary>{title}</summary>", *blocks, "</details>"]


def _logs(report: Report, room: int, width: int) -> Iterator[str]:
    for change in report.changes[:room]:
        name = code(change.name, width)
        if link := wording.web_link(change):
            yield f"Compare {name} upstream: <{link}>"
        if log := outline.upstream_log(change, room):
            yield from _folded("Upstream log", [code(wording.move(change), width), block(log)])
