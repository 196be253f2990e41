"""How many tests passed, by the summaries of the runners that no variable can ask for a result file."""

import re

from gpuvendor.verdict.results import Tally

# unittest, CTest and Catch2. The first two count a skipped test among those that ran.
_SUMMARY = re.compile(
    r"(?m)^Ran (?P<ran>\d{1,9}) tests? in .*\n\n(?:OK|FAILED)(?:.*\bskipped=(?P<among>\d{1,9}))?"
    r"|^\d+% tests passed\b.* out of (?P<listed>\d{1,9})$|^\s+\d+ - .* \((?P<ctest_skip>Skipped)\)"
    r"|^All tests passed \(\d+ assertions? in (?P<all>\d{1,9}) test"
    r"|^test cases: +\d+(?: \| +(?P<passed>\d{1,9}) passed)?(?:.* (?P<beside>\d{1,9}) skipped)?"
)


def read(output: str) -> Tally:
    passed = skipped = 0
    for summary in _SUMMARY.finditer(output):
        among = int(summary["among"] or 0) + bool(summary["ctest_skip"])
        passed += sum(int(summary[count] or 0) for count in ("ran", "listed", "all", "passed")) - among
        skipped += among + int(summary["beside"] or 0)
    return Tally(max(0, passed), skipped)
