"""A report as JUnit XML: a suite for each cell, and one for the verdict."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from gpuvendor.report import outline, wording
from gpuvendor.system import console
from gpuvendor.verdict.model import BLOCKING, EVIDENCE, OPEN, Finding, Report

_COUNTS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
_TOLD = (
    outline.NEW_WARNINGS,
    outline.KERNELS,
    outline.MESSAGES,
    "Tried",
    "Notes",
)  # the sections that no test case stands for


def render(report: Report) -> str:
    root = Element("testsuites", name="gpuvendor")
    suites = {"": _overall(root, report)}
    for cell in report.cells:
        properties = {"backend": cell.backend, "gpu": cell.gpu, "driver": cell.driver}
        properties |= {f"toolchain.{tool}": version for tool, version in cell.toolchain.items()}
        properties |= {f"pin.{name}": pin for name, pin in cell.pins.items()}
        suites[cell.name] = _suite(root, cell.name, properties)
    for finding in report.findings:
        if finding.cell not in suites:
            suites[finding.cell] = _suite(root, finding.cell, {})
        _case(suites[finding.cell], finding)
    for name, why in report.not_covered.items():
        case = _add(suites[""], "testcase", classname="gpuvendor.not-covered", name=name)
        _add(case, "skipped", message=why)
    sections = [*outline.changes(report), outline.pins(report), outline.machines(report)]
    notes = [section for section in outline.findings(report) if section.title in _TOLD]
    lines = [*outline.summary(report), *outline.as_text([*notes, *sections])]
    for change in report.changes:
        lines += ["", *outline.upstream_log(change)]
    _add(suites[""], "system-out", "\n".join(lines))
    for element in (root, *root):
        element.attrib |= {count: str(len(list(element.iter(tag)))) for count, tag in _COUNTS.items()}
    indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + tostring(root, encoding="unicode") + "\n"


def _add(parent: Element, tag: str, text: str = "", /, **attributes: str) -> Element:
    element = SubElement(parent, tag, {name: console.plain(value) for name, value in attributes.items()})
    element.text = console.plain(text)
    return element


def _suite(root: Element, name: str, properties: dict[str, str]) -> Element:
    suite = _add(root, "testsuite", name=name)
    listed = SubElement(suite, "properties")
    for key, value in properties.items():
        _add(listed, "property", name=key, value=value)
    return suite


def _overall(root: Element, report: Report) -> Element:
    properties: dict[str, str] = {"verdict": report.verdict}
    for change in report.changes:
        properties[f"old.{change.name}"] = wording.exact(change.old)
        properties[f"new.{change.name}"] = wording.exact(change.new)
    suite = _suite(root, "gpuvendor", properties)
    case = _add(suite, "testcase", classname="gpuvendor", name="verdict")
    if tag := {"bad": "failure", "open": "error"}.get(outline.verdict_tone(report)):
        _add(case, tag, type=report.verdict, message=wording.local(report.reason))
    return suite


def _case(suite: Element, finding: Finding) -> None:
    measure = finding.measure
    metric = f" [{measure.name}]" if measure and measure.metric != "time" else ""
    group = ".".join(filter(None, (finding.cell, finding.target, finding.gate)))
    case = _add(suite, "testcase", classname=group, name=(finding.case or finding.gate) + metric)
    reproduce = f"reproduce: {finding.reproduce}" if finding.reproduce else ""
    text = "\n".join(
        filter(None, (wording.local(finding.detail), wording.measured(measure) if measure else "", reproduce))
    )
    message = ": ".join(filter(None, (finding.status, text.partition("\n")[0])))
    if finding.status in BLOCKING:
        _add(case, "failure", text, type=finding.status, message=message)
    elif finding.status in OPEN:
        _add(case, "error", text, type=finding.status, message=message)
    elif finding.status not in (*EVIDENCE, "added"):
        _add(case, "skipped", text, message=message)
    elif text or finding.status != "passed":
        _add(case, "system-out", f"{finding.status}: {text}")
