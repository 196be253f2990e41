"""A report in one screen."""

from collections.abc import Iterator

from gpuvendor.report import outline, wording
from gpuvendor.report.outline import Entry, Section
from gpuvendor.system import console
from gpuvendor.verdict.model import Report

HEIGHT = 50
WIDTH = 120
DETAIL_LINES = 3

Line = tuple[str, str | None]  # text and colour
_COLOURS = {"bad": "red", "open": "yellow", "good": "green", "plain": None}
# Entries for each section that bears on the verdict and for each other one, until the screen holds them.
_ROOM = ((30, 12), (16, 6), (10, 4), (8, 3), (6, 2), (5, 1), (4, 0), (3, 0), (2, 0), (1, 0))
# Entries that are shown however full the screen is.
_KEPT = {"Tried": 12, "Not covered": 6, "Not run": 3, "Upstream": 2, "Fixed": 1, "Notes": 1, "Ran on": 1}


def show(report: Report) -> None:
    findings, changes = outline.findings(report), outline.changes(report)
    for severe, other in _ROOM:
        lines = _headline(report)
        for section in findings:
            lines += _section(section, severe if section.tone in ("bad", "open") else other)
        lines += _counts(report)
        for section in (*changes, outline.machines(report)):
            lines += _section(section, min(other, 4))
        if len(lines) <= HEIGHT:
            break
    for text, colour in lines:
        console.say(text, colour)
    _timings(report)


def _headline(report: Report) -> list[Line]:
    verdict = ": ".join(filter(None, (report.headline, console.one_line(report.reason))))
    lines: list[Line] = [(line, None) for line in outline.summary(report)]
    return [(verdict, _COLOURS[outline.verdict_tone(report)]), *lines]


def _section(section: Section, room: int) -> list[Line]:
    if not section.entries:
        return []
    total = len(section.entries)
    shown = section.entries[: max(room, _KEPT.get(section.title, 0))]
    if len(shown) == total:
        title = section.title + (f" ({total})" if total > 1 else "")
    else:
        title = f"{section.title} ({total}; {len(shown) or 'none'} shown, all in --json)"
    severe = section.tone in ("bad", "open")
    lines: list[Line] = [("", None)] * severe + [(title, _COLOURS[section.tone])]
    for number, entry in enumerate(shown):
        before = shown[number - 1] if number else Entry("")
        lines += [(text, None) for text in (_in_full(entry, before) if severe else _in_brief(entry))]
    return lines


def _in_full(entry: Entry, before: Entry) -> Iterator[str]:
    yield f"  {console.one_line(entry.title, 2 * WIDTH)}"
    yield from (f"    {console.one_line(line)}" for line in entry.lines[:DETAIL_LINES])
    if entry.command and entry.command != before.command:
        yield from f"    reproduce: {entry.command}".split("\n")
    if entry.log and entry.log != before.log:
        yield f"    log: {entry.log}"


def _in_brief(entry: Entry) -> Iterator[str]:
    title = console.one_line(entry.title, WIDTH - 20) if entry.lines else console.one_line(entry.title)
    details = "; ".join(entry.lines[:DETAIL_LINES])
    if len(title) + len(details) <= WIDTH - 4:
        yield f"  {title}: {details}" if details else f"  {title}"
    else:
        yield f"  {title}"
        if details:
            yield f"    {console.one_line(details, 2 * WIDTH)}"


def _counts(report: Report) -> list[Line]:
    """The passing cases are only counted."""
    rows = []
    for cell, summaries in outline.grid(report).items():
        gates = zip(outline.GATES, summaries, strict=True)
        counts = "; ".join(f"{gate} {summary.text}" for gate, summary in gates if summary.text[0].isdigit())
        if counts:
            rows.append(Entry(cell, (counts,)))
    return [("", None), *_section(Section("Cases", "plain", rows), 8)] if rows else []


def _timings(report: Report) -> None:
    """A run of one pin is made for its times, so none is folded."""
    cases: dict[str, dict[str, str]] = {}
    for finding in report.findings:
        if (measure := finding.measure) and measure.old is None:
            name = console.one_line(f"{finding.cell} {finding.target} {finding.case}", 2 * WIDTH)
            cases.setdefault(name, {})[measure.metric] = wording.amount(measure, measure.new)
    if cases:
        metrics = list(dict.fromkeys(metric for values in cases.values() for metric in values))
        rows = [
            [f"  {name}", *(values.get(metric, "-") for metric in metrics)] for name, values in cases.items()
        ]
        console.say()
        console.table([["Timings", *metrics], *rows])
