"""What a report says and in which order, as plain text. Each format only lays it out and shortens it."""

import re
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from gpuvendor.report import details, kernels, wording
from gpuvendor.system import console
from gpuvendor.verdict import kernel_names
from gpuvendor.verdict.codes import Code
from gpuvendor.verdict.model import (
    LINK,
    STATUSES,
    Advice,
    BuildChange,
    CellReport,
    Change,
    Finding,
    KernelChange,
    Report,
    Status,
)

Tone = Literal["bad", "open", "good", "plain"]
GATES = ("build", "smoke", "perf", "static")
CAUSE_LINES = 12
LINE_LIMIT = 1000
UNFOLDED = 4  # entries of a section, in the forms that can fold the rest

VERDICT_TONES: dict[str, Tone] = {"unsafe": "bad", "failed": "bad", "inconclusive": "open"}
_HEADINGS: dict[Status, tuple[str, Tone]] = {
    "regressed": ("Regressed", "bad"),
    "failed": ("Failed", "bad"),
    "undecided": ("Undecided", "open"),
    "not-run": ("Required but not run", "open"),
    "warning": ("Warnings", "open"),
    "fixed": ("Fixed", "good"),
    "improved": ("Improved", "good"),
    "known": ("Known: fails at both pins", "plain"),
    "flaky": ("Flaky", "plain"),
    "ignored": ("Ignored by gate.ignore", "plain"),
}
NEW_WARNINGS = "New warnings at the new pin"
LICENCES = "Changed licence terms"
KERNELS = "Changed kernels"
LICENCE_FILES = 6  # that one line names
MESSAGES = "New refusals in upstream's headers"
OTHER_MESSAGES = "Other new error messages in upstream's headers"
_DEPRECATION = re.compile(r"(?i)deprecat|FutureWarning")
# A message that states a rule is likelier to turn a caller away than one that reports a fault.
_RULE = re.compile(r"(?i)\b(must|only|requires?|needs?|cannot|unsupported|not supported)\b")


class Entry(NamedTuple):
    """Every text is free of control characters, and all but the command are one line."""

    title: str
    lines: tuple[str, ...] = ()
    command: str = ""  # to be shown whole, or not at all
    log: str = ""
    least_lines: int = 0  # to show even in a short report, as each is something to fix
    cases: int = 1  # that it stands for


class Section(NamedTuple):
    title: str
    tone: Tone
    entries: list[Entry]


class GateSummary(NamedTuple):
    """One gate of one cell."""

    text: str
    tone: Tone


def entry(title: str, *lines: str, command: str = "", log: str = "") -> Entry:
    shown = tuple(console.one_line(line, LINE_LIMIT) for line in lines if line.strip())
    whole = console.plain(command).strip()
    return Entry(console.one_line(title, LINE_LIMIT), shown, whole, console.one_line(log, LINE_LIMIT))


def size(entries: Sequence[Entry]) -> int:
    return sum(item.cases for item in entries)


def tone(status: Status) -> Tone:
    return "good" if status == "passed" else _HEADINGS.get(status, ("", "plain"))[1]


def verdict_tone(report: Report) -> Tone:
    return VERDICT_TONES.get(report.verdict, "good")


def summary(report: Report) -> list[str]:
    """What follows the verdict: what was judged, and what was done about it."""
    lines = [", ".join(map(wording.move, report.changes))] if report.changes else []
    lines += filter(None, [wording.reach(report), *kernels.summary(report)])
    if report.first_bad:
        lines.insert(0, f"First bad: {wording.exact(report.first_bad)}")
    if report.accepted is not None:
        lines.append(f"Accepted: {report.accepted}")
    if report.applied:
        lines.append("The new pin is applied.")
    if report.partial:
        lines.append("Partial: --target, --case or --with narrowed or changed what was run.")
    return [console.one_line(line, LINE_LIMIT) for line in lines]


def advice(report: Report) -> list[Entry]:
    """What to run next, beside each failure's own command."""
    steps = list(report.next)
    waived = dict.fromkeys(gate for cell in report.cells for gates in cell.waived.values() for gate in gates)
    if report.verdict == "safe" and waived and len(report.changes) == 1:
        [change] = report.changes
        pins = [pin.version or pin.commit or "" for pin in (change.old, change.new)]
        if all(pins) and pins[0] != pins[1]:
            command = shlex.join(["gpuvendor", "compare", change.name, *pins])
            if report.applied and report.project.commit and report.project.edits:  # to fit the new pin, maybe
                command = shlex.join(["gpuvendor", "verify", "--base", report.project.commit[:12]])
            steps.insert(0, Advice(_what_was_left_out(list(waived)), command))
    return [entry(f"To {step.purpose}:", command=step.command) for step in steps]


def _what_was_left_out(gates: Sequence[str]) -> str:
    tests = " and ".join(gate for gate in gates if gate != LINK)
    if not tests:
        return "build it in full"
    first = "build it in full and " if LINK in gates else ""
    return f"{first}run the {tests} tests too, on a machine that can"


def short_names(report: Report) -> dict[str, str]:
    return kernel_names.shortened(kernel.name for _, build in builds(report) for kernel in build.kernels)


def findings(report: Report) -> list[Section]:
    """All that did not simply pass, the most severe first, then what was left out."""
    names, sections = short_names(report), []
    for status, (title, kind) in _HEADINGS.items():
        if status == "warning":
            sections.append(Section(NEW_WARNINGS, kind, _new_warnings(report)))
        sections.append(Section(title, kind, _entries(report, status, names)))
        if status == "warning":
            if _has_untimed_loss(report):
                sections.append(Section(KERNELS, "open", _changed_kernels(report)))
            sections.append(Section(MESSAGES, "open", _messages(report, are_due=True)))
            sections.append(Section(LICENCES, "plain", _licences(report)))
    tried = [
        entry(f"{step.name} {step.pin.label}: {step.verdict}", wording.local(step.reason))
        for step in report.tried
    ]
    notes = [*report.notes, *(f"{cell.name}: {note}" for cell in report.cells for note in cell.notes)]
    sections += [
        Section("Not covered", "plain", [entry(cell, why) for cell, why in report.not_covered.items()]),
        Section("Tried", "plain", tried),
        Section("Notes", "plain", [entry(note) for note in notes]),
    ]
    return [section for section in sections if section.entries]


def _is_licence_warning(finding: Finding) -> bool:
    return finding.code is Code.LICENCE and finding.status == "warning"


def _new_warnings(report: Report) -> list[Entry]:
    """Once for all cells. Deprecations come first, and then what lies in the project's own files."""

    def rank(finding: Finding) -> tuple[bool, bool]:
        return not _DEPRECATION.search(finding.detail), bool(finding.facts.get("other"))

    found = sorted((finding for finding in report.findings if finding.code is Code.NEW_WARNING), key=rank)
    entries = [entry(*wording.local(finding.detail).split("\n")) for finding in found]
    # A report of release 0.1.0 has them only in its builds.
    entries = entries or [entry(warning) for _, build in builds(report) for warning in build.new_warnings]
    return list(dict.fromkeys(entries))


def _licences(report: Report) -> list[Entry]:
    """One line for each dependency, which names its files and their licences, the topmost first."""
    changed: dict[str, list[str]] = {}
    for finding in sorted(
        filter(_is_licence_warning, report.findings), key=lambda found: found.case.count("/")
    ):
        name, _, file = finding.case.removeprefix("licence/").partition("/")
        changed.setdefault(name, []).append(f"{file} ({wording.licence_change(finding)})")
    return [entry(f"{name}: {details.few(files, LICENCE_FILES)}") for name, files in changed.items()]


def licence_texts(report: Report) -> Section:
    """The sentences that went and came, in one entry for all the files that changed in the same way."""
    alike: dict[str, list[str]] = {}
    for finding in filter(_is_licence_warning, report.findings):
        alike.setdefault(finding.detail, []).append(finding.case.removeprefix("licence/"))
    entries = []
    for detail, files in alike.items():
        lines = detail.split("\n")
        entries.append(entry(details.few(files), *lines)._replace(least_lines=len(lines)))
    return Section("Licence text that changed", "plain", entries)


def _messages(report: Report, *, are_due: bool) -> list[Entry]:
    """Upstream's new refusals: those that are due on the first screen, or the others.

    A rule is due if a call of the project's may lead to it. All are, if no test ran that could meet them.
    """
    has_run = any(finding.gate == "smoke" and finding.status == "passed" for finding in report.findings)
    entries = []
    for change in report.changes:
        for message in change.new_messages:
            call = change.message_calls.get(message.partition(": ")[2])
            is_due = not has_run or bool(call and _RULE.search(message))
            if are_due == (is_due and verdict_tone(report) != "bad"):
                entries.append(entry(message, f"you call {call}" if call else ""))
    return sorted(dict.fromkeys(entries), key=lambda item: (not item.lines, not _RULE.search(item.title)))


def _entries(report: Report, status: Status, names: dict[str, str]) -> list[Entry]:
    """An unsafe bump is not timed to the end. The timings that this leaves open are only counted."""
    listed = [finding for finding in _with_status(report, status) if finding.code is not Code.NEW_WARNING]
    listed = [finding for finding in listed if not _is_licence_warning(finding)]
    is_cut_short = (report.verdict, status) == ("unsafe", "undecided")
    shown = [finding for finding in listed if not (is_cut_short and _looks_fine(finding))]
    entries = [_finding(report, alike, names) for alike in _by_cause(shown)]
    if is_cut_short and (count := _count_left_open(report)):
        rest = entry(f"cases that look within the gate, but were not sampled to the end: {count}")
        entries.append(rest._replace(cases=count))
    return entries


def _count_left_open(report: Report) -> int:
    """A case has a finding for each of its metrics. It counts here if none of them is listed as a fault."""
    fine, listed = set(), set()
    for finding in report.findings:
        case = finding.cell, finding.target, finding.gate, finding.case
        if finding.status == "undecided" and _looks_fine(finding):
            fine.add(case)
        elif finding.status in ("undecided", "regressed"):
            listed.add(case)
    return len(fine - listed)


def _looks_fine(finding: Finding) -> bool:
    measure = finding.measure
    return bool(measure and measure.ratio and measure.limit and measure.ratio <= measure.limit)


def _with_status(report: Report, status: Status) -> list[Finding]:
    """In the order of the gates, and the largest slowdown first."""

    def rank(finding: Finding) -> tuple[int, float]:
        ratio = finding.measure.ratio if finding.measure else None
        gate = GATES.index(finding.gate) if finding.gate in GATES else len(GATES)
        return gate, -abs(ratio - 1) if ratio is not None else -float("inf")

    return sorted((finding for finding in report.findings if finding.status == status), key=rank)


def _by_cause(listed: list[Finding]) -> list[list[Finding]]:
    """A group of the suite, the metrics of one case, or the tests that end with the same message and line."""
    found: dict[object, list[Finding]] = {}
    for number, finding in enumerate(listed):
        cause: object = number
        if finding.group:
            cause = finding.group
        elif finding.measure:
            cause = finding.case
        elif finding.gate == "smoke" and finding.detail:
            cause = finding.code, finding.detail, repr(finding.facts.get("own"))
        found.setdefault((finding.cell, finding.target, finding.gate, cause), []).append(finding)
    return list(found.values())


def _new_message(report: Report, finding: Finding) -> str:
    """Where a failure quotes a message that the new pin brought, that is its cause."""
    if finding.status not in ("regressed", "undecided"):
        return ""
    for change in report.changes:
        for file, _, text in (message.partition(": ") for message in change.new_messages):
            if text and text in finding.detail:
                return f"this message is new in {change.name} {change.new.label}, in {file}"
    return ""


def _finding(report: Report, alike: Sequence[Finding], names: dict[str, str]) -> Entry:
    """The first of the findings stands for them all."""
    finding, group = alike[0], alike[0].group
    title, lines = wording.place(finding), wording.local(finding.detail).split("\n")
    if finding.gate == "static" and (kernel := finding.case.split("/", 2)[-1]) in names:
        title = title.removesuffix(kernel) + names[kernel]
    cases = list(dict.fromkeys(other.case for other in alike))
    count = group.size if group else len(cases)
    if count > 1:
        title += f" and {count - 1} more"
        if not group:
            lines.append(f"also {details.few(cases[1:])}")
        elif group.shared:
            lines.insert(1, f"all {count} share: {group.shared}")
    lines.insert(1, _new_message(report, finding))
    measures = (other.measure for other in alike if other.case == finding.case)
    made = entry(
        title,
        *lines,
        *(wording.measured(measure) for measure in measures if measure),
        wording.engines(finding),
        command=(group and group.reproduce) or finding.reproduce,
        log=finding.log,
    )
    has_causes = bool({"causes", "kernels"} & finding.facts.keys())
    return made._replace(least_lines=CAUSE_LINES if has_causes else 0, cases=count)


def grid(report: Report) -> dict[str, list[GateSummary]]:
    """For each cell, a summary for each of GATES. A case with several findings counts once, as its worst."""
    counts: dict[tuple[str, str], Counter[Status]] = {}
    statuses = wording.case_statuses(report)
    with_cases = {(cell, target, gate) for cell, target, gate, case in statuses if case and gate != "build"}
    for (cell, target, gate, case), status in statuses.items():
        is_about_its_cases = not case and status == "passed" and (cell, target, gate) in with_cases
        if not is_about_its_cases:
            counts.setdefault((cell, gate), Counter())[status] += 1
    for finding in _with_status(report, "warning"):
        counts.setdefault((finding.cell, finding.gate), Counter())["warning"] += 1
    names = dict.fromkeys([*(cell.name for cell in report.cells), *(name for name, _ in counts if name)])
    rows = {name: [_summarise(counts.get((name, gate), Counter())) for gate in GATES] for name in names}
    for name in report.not_covered:
        rows.setdefault(name, [GateSummary("not covered", "plain")] * len(GATES))
    return {console.one_line(name, 100): gates for name, gates in rows.items()}


def count_cases(report: Report, status: Status) -> int:
    """Those that have a finding of this status. A case with several metrics counts once."""
    return len({wording.place(finding) for finding in report.findings if finding.status == status})


def _summarise(counts: Counter[Status]) -> GateSummary:
    present = [status for status in STATUSES if counts[status]]
    tones = {tone(status) for status in present}
    by_severity: tuple[Tone, ...] = ("bad", "open", "good")
    text = ", ".join(
        "not asked for" if status == "not-required" else f"{counts[status]} {status.replace('-', ' ')}"
        for status in present
    )
    return GateSummary(text or "-", next((kind for kind in by_severity if kind in tones), "plain"))


def builds(report: Report) -> Iterator[tuple[str, BuildChange]]:
    return ((f"{cell.name} {build.target}", build) for cell in report.cells for build in cell.builds)


def changes(report: Report) -> list[Section]:
    """What differs that needs no GPU to tell."""
    upstream = (_upstream(change) for change in report.changes)
    sections = [
        Section("Upstream", "plain", [item for item in upstream if item.lines]),
        Section(OTHER_MESSAGES, "plain", _messages(report, are_due=False)),
        Section("Builds", "plain", [_build(at, build) for at, build in builds(report)]),
    ]
    if not _has_untimed_loss(report):
        sections.append(Section(KERNELS, "plain", _changed_kernels(report)))
    return [section for section in sections if section.entries]


def _has_untimed_loss(report: Report) -> bool:
    """Whether a kernel lost instructions that make it fast, in a target that was not timed.

    That is then the only sign of a slowdown, so the changed kernels stand among the warnings.
    """
    timed = {(finding.cell, finding.target) for finding in report.findings if finding.measure}
    untimed = (
        build for cell in report.cells for build in cell.builds if (cell.name, build.target) not in timed
    )
    return any(kernels.losses(kernel) for build in untimed for kernel in build.kernels)


def _changed_kernels(report: Report) -> list[Entry]:
    changed = [
        (at, kernel) for at, build in builds(report) for kernel in build.kernels if not kernel.identical
    ]
    changed.sort(key=lambda pair: kernel_rank(pair[1]))
    names = short_names(report)
    return [_kernel(at, kernel, names) for at, kernel in changed]


def kernel_rank(kernel: KernelChange) -> tuple[bool, bool, int, bool]:
    """Sorts lost instructions first, then new spills, then changed resources, and identical kernels last."""
    growth = (kernel.new.spill if kernel.new else 0) - (kernel.old.spill if kernel.old else 0)
    return kernel.identical, not kernels.losses(kernel), -max(growth, 0), kernel.old == kernel.new


def _upstream(change: Change) -> Entry:
    commits = wording.count(change.commits, "commit") if change.commits is not None else ""
    return entry(
        wording.move(change),
        f"dropped patches: {', '.join(change.dropped_patches)}" if change.dropped_patches else "",
        *change.notes,
        ", ".join(filter(None, (commits, change.link))),
    )


def _build(at: str, build: BuildChange) -> Entry:
    """Without its times: each is one sample, which tells more of the machine's load than of the pin."""
    states = Counter(map(kernels.state, build.kernels))
    counts = ", ".join(f"{number} {state}" for state, number in sorted(states.items()))
    parts = [
        f"size {wording.size(build.old_size)} -> {wording.size(build.new_size)}",
        f"kernels {counts}" if counts else "",
    ]
    unread = f"kernels not compared: {build.unread}" if build.unread else ""
    return entry(at, "; ".join(filter(None, parts)), unread)


def _kernel(at: str, kernel: KernelChange, names: dict[str, str]) -> Entry:
    return entry(f"{at} {kernel.arch} {names[kernel.name]}", *kernels.lines(kernel))


def by_urgency(report: Report) -> tuple[list[Section], list[Section]]:
    """The sections to read before deciding, and those to look things up in."""
    first: list[Section] = []
    rest: list[Section] = []
    titles = [LICENCES, "Not covered", "Tried", "Notes"]
    if any(change.notes or change.dropped_patches for change in report.changes):
        titles.append("Upstream")
    if not any(finding.gate != "build" for finding in report.evidence):
        titles.append(KERNELS)  # they are all that is known of the GPU's side
    for section in (*findings(report), *changes(report)):
        is_urgent = section.tone in ("bad", "open") or section.title in titles
        (first if is_urgent else rest).append(section)
    if (texts := licence_texts(report)).entries:
        rest.append(texts)
    return first, rest


def upstream_log(change: Change, most: int | None = None) -> list[str]:
    lines = [console.one_line(line, 200) for line in change.log[:most]]
    left = max(change.commits or 0, len(change.log)) - len(lines)
    return [*lines, f"... and {wording.count(left, 'more commit')}"] if lines and left else lines


def pins(report: Report) -> Section:
    entries = [
        entry(change.name, f"old {wording.exact(change.old)}", f"new {wording.exact(change.new)}")
        for change in report.changes
    ]
    if report.project.commit:
        commit = report.project.commit
        entries.append(entry("the project", f"{commit}, edited" if report.project.edits else commit))
    return Section("Pins", "plain", entries)


def machines(report: Report) -> Section:
    return Section("Ran on", "plain", [_machine(cell) for cell in report.cells])


def _machine(cell: CellReport) -> Entry:
    gpu = (cell.gpu or "no GPU was used") + (f", driver {cell.driver}" if cell.driver else "")
    tools = ", ".join(f"{tool} {version}" for tool, version in cell.toolchain.items())
    held = ", ".join(f"{name} {pin}" for name, pin in cell.pins.items())
    asked = f"; {cell.queries} more cases asked only for support" if cell.queries else ""
    return entry(cell.name, gpu + asked, tools, f"with {held}" if held else "")


def as_text(sections: list[Section]) -> list[str]:
    """Whole sections, for the formats that have no layout of their own."""
    lines = []
    for section in (section for section in sections if section.entries):
        lines += ["", f"{section.title}:"]
        for item in section.entries:
            lines += [f"  {item.title}", *(f"    {line}" for line in item.lines)]
    return lines
