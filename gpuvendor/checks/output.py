"""What a command's output says of its tests, where a result file and the exit code do not."""

import re
from collections import Counter

from gpuvendor.verdict import failures

# The summaries of pytest, GoogleTest, unittest, CTest and Catch2. Two of them count a skipped test as run.
_RAN = re.compile(
    r"(?m)(?:^|[=,|] )(\d+) passed\b|^\[  PASSED  \] (\d+) test|^Ran (\d+) tests? in "
    r"|% tests passed\b.* out of (\d+)$|^All tests passed \(\d+ assertions? in (\d+) test"
)
_SKIPPED_AMONG_THEM = re.compile(r"(?m)^(?:OK|FAILED) \(.*\bskipped=(\d+)|\*\*\*Skipped ")
_SKIPPED_BESIDE_THEM = re.compile(r"(?m)\b(\d+) skipped\b.{0,200} in [\d.]+s|^\[  SKIPPED \] (\d+) test")
_COUNTING = re.compile("passed|PASSED|Ran |skipped|SKIPPED|Skipped")  # quick to find, and in each of those
# By default these leave the exit code as it is: UndefinedBehaviorSanitizer, compute-sanitizer and Valgrind.
_UNDEFINED = re.compile(r"([\w.+-]{1,100}):\d+(?::\d+)?: (runtime error: [a-z -]*[a-z])")
_CHECKED = re.compile(r"(?:ERROR|RACECHECK) SUMMARY: (\d+) ")
_SHOUTED = re.compile(r"\b(FAIL(ED|URE)?|SKIP(PED)?)\b")
_FAILING = re.compile(r"(?i)fail|error|assert|mismatch|wrong|incorrect|expected|exception|abort|\bnan\b")
_LINE_NUMBER = re.compile(r"(?<=\w)(:\d+)+|, line \d+")


def _total(pattern: re.Pattern[str], text: str) -> int:
    return sum(int(found[found.lastindex][:9]) if found.lastindex else 1 for found in pattern.finditer(text))


def _counts(text: str) -> str:
    """The lines that may count tests."""
    return "\n".join(filter(_COUNTING.search, text.split("\n")))


def summaries(text: str) -> int:
    """How many test runners summed up their run."""
    return sum(
        bool(_RAN.search(line) or (_SKIPPED_BESIDE_THEM.search(line) and not line.startswith("[")))
        for line in _counts(text).splitlines()
    )


def passed(text: str) -> int:
    counts = _counts(text)
    return max(0, _total(_RAN, counts) - _total(_SKIPPED_AMONG_THEM, counts))


def skipped(text: str) -> int:
    counts = _counts(text)
    return _total(_SKIPPED_AMONG_THEM, counts) + _total(_SKIPPED_BESIDE_THEM, counts)


def faults(text: str) -> Counter[str]:
    """What sanitizers found, and let the program go on."""
    lines = (line[: failures.LINE_LIMIT] for line in text.splitlines() if "runtime error: " in line)
    found = Counter(f"a sanitizer reports {at[2]} in {at[1]}" for at in map(_UNDEFINED.search, lines) if at)
    return found + Counter({"a sanitizer reports an error": _total(_CHECKED, text)})


def complaints(text: str, *, has_failed: bool) -> Counter[str]:
    """The lines that tell of a test gone wrong. Of a command that went well, only those in capitals."""
    lines = (line[: failures.LINE_LIMIT] for line in text.splitlines())
    telling = (
        line
        for line in lines
        if (has_failed and _FAILING.search(line))
        or (_SHOUTED.search(line) and not re.search(r"\b0 (FAIL|SKIP)|(FAIL|SKIP)\w*: +0\b", line))
    )
    return Counter(f'it prints "{failures.masked(_LINE_NUMBER.sub("", line))[:200]}"' for line in telling)
