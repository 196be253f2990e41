"""The commit message of a bump."""

import re

from gpuvendor.report import outline, wording
from gpuvendor.system import console
from gpuvendor.verdict.model import Report

SUBJECT_WIDTH = 72
ENTRIES = 10
LOG_LINES = 100

# A forge acts on these wherever they are in a message: it closes issues, notifies people and skips CI.
_REFERENCE = re.compile(r"(#|\bGH-|/(?:issues|pull|merge_requests)/)(?=\d)|(?<!\w)(@)(?=\w)", re.IGNORECASE)
_SKIP_CI = re.compile(r"\[((?:skip|no)[ _-](?:ci|actions)|(?:ci|actions)[ _-]skip)\]", re.IGNORECASE)


def render(report: Report) -> str:
    head = [_inert(_subject(report)), "", _inert(f"Verdict: {wording.verdict(report)}")]
    if report.accepted is not None:
        head.append(f"Accepted: {' '.join(console.plain(report.accepted).split())}")
    if reach := console.one_line(wording.reach(report), outline.LINE_LIMIT):
        head.append(_inert(reach))
    sections = [*outline.findings(report), outline.pins(report), outline.machines(report)]
    body = outline.as_text([_shortened(section) for section in (*sections, *outline.changes(report))])
    for change in report.changes:
        if log := outline.upstream_log(change, LOG_LINES):
            body += ["", f"Upstream log of {console.one_line(change.name)}:", *(f"  {line}" for line in log)]
    return "\n".join([*head, *map(_inert, body)]) + "\n"


def _subject(report: Report) -> str:
    changes = report.changes
    choices = [
        ", ".join(f"{change.name} from {change.old.label} to {change.new.label}" for change in changes),
        ", ".join(f"{change.name} to {change.new.label}" for change in changes),
        ", ".join(change.name for change in changes),
    ]
    subjects = (console.one_line(f"Bump {choice}") for choice in choices if choice)
    fitting = (subject for subject in subjects if len(subject) <= SUBJECT_WIDTH)
    return next(fitting, f"Bump {wording.count(len(changes), 'pin')}")


def _shortened(section: outline.Section) -> outline.Section:
    if section.title == "Pins" or not (left := outline.size(section.entries[ENTRIES:])):
        return section
    return section._replace(entries=[*section.entries[:ENTRIES], outline.Entry(f"... and {left} more")])


def _inert(line: str) -> str:
    """Break up the text that a forge would act on, such as #12, @name and [skip ci]."""
    return _SKIP_CI.sub(r"(\1)", _REFERENCE.sub(r"\g<0> ", line))
