"""A report in one screen."""

from collections.abc import Iterator

from gpuvendor.report import outline, wording
from gpuvendor.report.outline import Entry, Section
from gpuvendor.system import console
from gpuvendor.verdict.model import Report

HEIGHT = 50
WIDTH = 120
DETAIL_LINES = 4
WARNINGS = 3

Line = tuple[str, str | None]  # text and colour
_COLOURS = {"bad": "red", "open": "yellow", "good": "green", "plain": None}
# Entries for each section that bears on the verdict and for each other one, until the screen holds them.
_ROOM = ((30, 12), (16, 6), (10, 4), (8, 3), (6, 2), (5, 1), (4, 0), (3, 0), (2, 0), (1, 0))
# Entries that are shown however full the screen is.
_KEPT = {
    "Tried": 12,
    "Not covered": 6,
    outline.LICENCES: 3,
    outline.KERNELS: 2,
    "Upstream": 2,
    "Fixed": 1,
    "Notes": 1,
    "Ran on": 1,
}


def show(report: Report) -> None:
    findings, changes = outline.findings(report), outline.changes(report)
    advice = _advice(report)
    for severe, other in _ROOM:
        lines = _headline(report)
        for section in findings:
            is_warning = section.title in (
                outline.NEW_WARNINGS,
                "Warnings",
                outline.KERNELS,
                outline.MESSAGES,
            )
            room = severe if section.tone in ("bad", "open") else other
            lines += _section(section, min(room, WARNINGS) if is_warning else room)
        context = _counts(report)
        for section in (*changes, outline.machines(report)):
            context += _section(section, 0 if section.title == outline.OTHER_MESSAGES else min(other, 4))
        if context:
            lines += [("", None), *context]
        if len(lines) + len(advice) <= HEIGHT:
            break
    for text, colour in lines:
        console.say(text, colour)
    _timings(report)
    for text, colour in advice:
        console.say(text, colour)


def _advice(report: Report) -> list[Line]:
    lines = [line for step in outline.advice(report) for line in (step.title, f"  {step.command}")]
    return [(line, None) for line in ("", *lines) if lines]


def _headline(report: Report) -> list[Line]:
    lines: list[Line] = [(line, None) for line in outline.summary(report)]
    return [(wording.verdict(report), _COLOURS[outline.verdict_tone(report)]), *lines]


def _section(section: Section, room: int) -> list[Line]:
    if not section.entries:
        return []
    total = outline.size(section.entries)
    shown = section.entries[: max(room, _KEPT.get(section.title, 0))]
    if len(shown) == len(section.entries):
        title = section.title + (f" ({total})" if total > 1 else "")
    elif shown:
        title = f"{section.title} ({total}; {outline.size(shown)} shown, all in --json)"
    else:
        title = f"{section.title} ({total}, in --json)"
    severe = section.tone in ("bad", "open")
    lines: list[Line] = [("", None)] if severe else []
    lines.append((title, _COLOURS[section.tone]))
    for number, entry in enumerate(shown):
        before = shown[number - 1] if number else Entry("")
        lines += [(text, None) for text in (_in_full(entry, before) if severe else _in_brief(entry))]
    return lines


def _in_full(entry: Entry, before: Entry) -> Iterator[str]:
    yield f"  {console.one_line(entry.title, 2 * WIDTH)}"
    room = max(DETAIL_LINES, entry.least_lines)
    yield from (f"    {console.one_line(line)}" for line in entry.lines[:room])
    if (left := len(entry.lines) - room) > 0:
        yield f"    ... and {wording.count(left, 'more line')}, in --json"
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
        counts = "; ".join(f"{gate} {summary.text}" for gate, summary in gates if summary.text != "-")
        if counts and cell not in report.not_covered:
            rows.append(Entry(cell, (counts,)))
    return _section(Section("Cases", "plain", rows), 8)


def _timings(report: Report) -> None:
    """A run of one pin is made for its times, so none is folded."""
    cases: dict[str, dict[str, str]] = {}
    for finding in report.findings:
        if (measure := finding.measure) and measure.old is None:
            name = console.one_line(f"{finding.cell} {finding.target} {finding.case}", 2 * WIDTH)
            cases.setdefault(name, {})[console.one_line(measure.name)] = wording.amount(measure, measure.new)
    if cases:
        metrics = list(dict.fromkeys(metric for values in cases.values() for metric in values))
        rows = [
            [f"  {name}", *(values.get(metric, "-") for metric in metrics)] for name, values in cases.items()
        ]
        console.say()
        console.table([["Timings", *metrics], *rows])
