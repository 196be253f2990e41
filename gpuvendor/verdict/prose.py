"""The one rule that reads prose: which lines of a passing test's output tell of a failure or a skip."""

import re

from gpuvendor.verdict.noise import LINE_LIMIT

MOST_LINES = 1000

_FAILURE = re.compile(
    r"(?i)\b(?:fail(?:s|ed|ures?)?|mismatch(?:es|ed)?|errors)\b|\b\d+ error\b|\berror:(?! *[-+.\d])"
)
_SKIP = re.compile(r"(?i)\bskip(?:ped|ping)?\b")
# "0 failed" counts none, but in "rank 0 failed" the number is a name.
_NONE = re.compile(
    r"(?i)\b(?:0|no) (?:errors|failures|mismatches)\b|(?<![a-z] )\b0 (?:tests? )?(?:failed|skipped)\b"
    r"|\b(?:fail|error|mismatch|skip)\w* *[:=] *0\b(?!\.)"
)
_STEMS = (
    "fail",
    "error",
    "mismatch",
    "skip",
)  # quick to find, and one is in every line that the others match


def alarms(output: str, *, with_skips: bool) -> str:
    """The lines that tell of a failure. A skip counts only where no runner declares its skips."""
    found = []
    for line in output.splitlines():
        lower = line[:LINE_LIMIT].lower()
        if any(stem in lower for stem in _STEMS):
            said = _NONE.sub("", lower)
            if _FAILURE.search(said) or (with_skips and _SKIP.search(said)):
                found.append(line[:LINE_LIMIT])
    return "\n".join(found[:MOST_LINES])
