"""The phrases that every kind of report shares."""

import math
import re
from collections import Counter

from msgspec.structs import replace

from gpuvendor.system import console
from gpuvendor.verdict.codes import Code
from gpuvendor.verdict.model import (
    EVIDENCE,
    SHOWN,
    STATUSES,
    THROUGHPUTS,
    Change,
    Finding,
    Measure,
    Report,
    State,
    Status,
)
from gpuvendor.verdict.results import COMMAND

_TIME_UNITS = ((1.0, "s"), (1e-3, "ms"), (1e-6, "us"), (1e-9, "ns"))
_SIZE_UNITS = ((1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB"), (1, "B"))
# The way to a scratch copy, or to a pin's files, in the cache.
_CACHED = re.compile(
    r"""(?<![^\s'"(=])/[^\s'"]{0,400}?/(?:(?:slots/[0-9a-f]{24}-\d+|runs/[0-9a-f]{24}/\w+)/work/source|trees/[0-9a-f]{24}/files)/"""
)
_WEB_ADDRESS = re.compile(r"https?://[\w.~:/?#!$&+,;=%-]{1,500}", re.ASCII)
# These have a case's name, though no case ran.
_ABOUT_KERNELS = (Code.KERNEL_NOT_LAUNCHED, Code.KERNELS_NOT_READ, Code.NO_MORE_LAUNCHES)


def count(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def _scaled(value: float, units: tuple[tuple[float, str], ...]) -> str:
    scale, unit = next((pair for pair in units if value >= pair[0]), units[-1])
    return f"{value / scale:.{4 if value / scale >= 999.5 else 3}g} {unit}"


def duration(seconds: float) -> str:
    return _scaled(seconds, _TIME_UNITS) if seconds else "0 s"


def size(octets: float) -> str:
    return _scaled(octets, _SIZE_UNITS)


def amount(measure: Measure, value: float) -> str:
    if measure.metric in THROUGHPUTS:
        return f"{1 / value:.3g}/s"
    return size(value) if measure.metric in ("workspace", "memory") else duration(value)


def percent(ratio: float) -> str:
    return f"{(ratio - 1) * 100:+z.1f}%" if math.isfinite(ratio) else "unbounded"


def interval(measure: Measure) -> str:
    if measure.low is None or measure.high is None or measure.low == measure.high:
        return ""
    return f"{percent(measure.low)} to {percent(measure.high)}"


def measured(measure: Measure) -> str:
    """Such as `time 101 us -> 109 us, +7.9% (+7.1% to +8.6%), gate +3.0%`."""
    sides = [amount(measure, value) for value in (measure.old, measure.new) if value is not None]
    parts = [f"{measure.name} {' -> '.join(sides)}"]
    if measure.ratio is not None:
        change = percent(measure.ratio) + (f" ({bounds})" if (bounds := interval(measure)) else "")
        parts.append(f"time for each {change}" if measure.metric in THROUGHPUTS else change)
    if measure.limit is not None:
        parts.append(f"gate {percent(measure.limit)}")
    return ", ".join(parts)


def engines(finding: Finding) -> str:
    """Such as `engine eng1_k24=2 -> eng8_k24=3`."""
    names = dict.fromkeys(engine or "none" for engine in finding.engines)
    if not names:
        return ""
    text = f"engine {' -> '.join(names)}"
    return f"{text} at both pins" if len(finding.engines) > len(names) else text


def local(text: str) -> str:
    """With the project's files and the pins' under the names that their owners know."""
    return _CACHED.sub("", text)


def licence_change(finding: Finding) -> str:
    """Such as `MIT -> Apache-2.0`, `new, MIT` or `its terms changed`."""
    old, new = finding.facts.get("old"), finding.facts.get("new")
    if (old is None) != (new is None):
        return f"{'new' if old is None else 'removed'}, {old or new or 'own terms'}"
    if old != new:
        return f"{old or 'own terms'} -> {new or 'own terms'}"
    return ", ".join(filter(None, (new, finding.detail.partition("\n")[0])))


def place(finding: Finding) -> str:
    return " ".join(filter(None, (finding.cell, finding.target, finding.gate, finding.case)))


def exact(pin: State) -> str:
    """A pin with its commit or digest."""
    identity = pin.commit or pin.digest
    return f"{pin.version} ({identity})" if pin.version and identity else identity or pin.label


def move(change: Change) -> str:
    same = change.old == change.new
    return f"{change.name} {change.old.label}" + ("" if same else f" -> {change.new.label}")


def reach(report: Report) -> str:
    """Such as `251 smoke cases passed on NVIDIA H100. Read: 12 of the 40 files that cub changed.`"""
    read = ", ".join(
        f"{len(change.files_read)} of the {count(change.files_changed, 'file')} that {change.name} changed"
        for change in report.changes
        if change.files_changed and report.cells
    )
    parts = _passed(report), _unaffected(report), read and f"Read: {read}.", _not_asked_for(report)
    return " ".join(filter(None, parts))


def _unaffected(report: Report) -> str:
    """The built-in suite's families that did not have to run."""
    places = [
        f"{' and '.join(families)} in {cell.name} {target}"
        for cell in report.cells
        for target, families in cell.unaffected.items()
    ]
    if not places:
        return ""
    return f"Not run, as their code and libraries are the same at both pins: {', '.join(places)}."


def case_statuses(report: Report) -> dict[tuple[str, str, str, str], Status]:
    """By cell, target, gate and case: the most severe status of its findings, as of a perf case's metrics."""
    judged = (finding for finding in report.findings if finding.status != "warning")
    by_severity = sorted(judged, key=lambda finding: STATUSES.index(finding.status))
    statuses: dict[tuple[str, str, str, str], Status] = {}
    for finding in by_severity:
        statuses.setdefault((finding.cell, finding.target, finding.gate, finding.case), finding.status)
    return statuses


def _compared_cases(report: Report) -> dict[tuple[str, str, str, str], Status]:
    """Without those that were skipped or are new, or whose gate uses no pin that moved."""
    shown, evidence = (
        {(found.cell, found.target, found.gate) for found in findings if found.status in SHOWN}
        for findings in (report.findings, report.evidence)
    )
    idle = shown - evidence
    named = [found for found in report.findings if found.case and found.code not in _ABOUT_KERNELS]
    declaring = {(found.cell, found.target, found.gate) for found in named if found.case != COMMAND}
    tests = tuple(
        found
        for found in named
        if found.case != COMMAND or (found.cell, found.target, found.gate) not in declaring
    )
    return {
        (cell, target, gate, case): status
        for (cell, target, gate, case), status in case_statuses(replace(report, findings=tests)).items()
        if gate in ("smoke", "perf")
        and (cell, target, gate) not in idle
        and status not in ("skipped", "added", "not-run")
    }


def _passed(report: Report) -> str:
    """Such as `19 of 24 perf cases passed on H100.`"""
    gpus = {cell.name: cell.gpu for cell in report.cells if cell.gpu}
    numbers, totals, on_gpu = Counter[str](), Counter[str](), 0
    for (cell, _, gate, _), status in _compared_cases(report).items():
        totals[gate] += 1
        if status in EVIDENCE:
            numbers[gate] += 1
            on_gpu += cell in gpus
    passed = []
    for gate in ("smoke", "perf"):
        if numbers[gate]:
            total = count(totals[gate], f"{gate} case")
            passed.append(total if numbers[gate] == totals[gate] else f"{numbers[gate]} of {total}")
    if not passed:
        return ""
    text, names = f"{' and '.join(passed)} passed", ", ".join(dict.fromkeys(gpus.values()))
    if not gpus:
        text += ". No GPU was used."
    elif on_gpu == numbers.total():
        text += f" on {names}."
    else:
        text += f", {on_gpu or 'none'} of them on {names}."
    runs = sorted({number for cell in report.cells for number in cell.runs.values()})
    if not runs or not report.changes:
        return text
    times = "once" if runs == [1] else f"{' to '.join(map(str, sorted({runs[0], runs[-1]})))} times"
    return f"{text} The smoke tests ran {times} at the new pin."


def _not_asked_for(report: Report) -> str:
    """The reason for a good verdict has this already."""
    left = [finding for finding in report.findings if finding.status == "not-required"]
    if not left or report.verdict in ("safe", "passed"):
        return ""
    gates, cells = (
        dict.fromkeys(finding.gate for finding in left),
        dict.fromkeys(finding.cell for finding in left),
    )
    return f"Not asked for: {' and '.join(gates)} in {', '.join(cells)}."


def verdict(report: Report) -> str:
    return ": ".join(filter(None, (report.headline, reason(report))))


def reason(report: Report) -> str:
    return console.one_line(local(report.reason))


def web_link(change: Change) -> str:
    """Upstream's compare page, if it is an address that is fit to follow."""
    return change.link if _WEB_ADDRESS.fullmatch(change.link) else ""
