"""The status of one case, from its result at the old pin and at the new."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from gpuvendor.verdict.codes import Code
from gpuvendor.verdict.model import Measure, Status
from gpuvendor.verdict.results import Result

ANY = "passed failed unsupported skipped flaky missing"
# The old outcome, the new one, and what they mean. The first row that matches holds.
TABLE: tuple[tuple[str, str, Status, Code], ...] = (
    (ANY, "missing", "undecided", Code.VANISHED),
    ("missing", "passed", "added", Code.ADDED),
    ("missing", "skipped", "skipped", Code.SKIPPED),
    ("skipped unsupported", "skipped unsupported", "skipped", Code.SKIPPED),
    ("missing", ANY, "undecided", Code.FAILS_WITHOUT_BASELINE),
    ("passed", "passed", "passed", Code.PASSED),
    ("passed", "failed", "regressed", Code.FAILS),
    ("passed flaky", "unsupported", "regressed", Code.UNSUPPORTED),
    ("passed flaky failed", "skipped", "undecided", Code.NEWLY_SKIPPED),
    ("flaky", "passed", "flaky", Code.FLAKY_AT_OLD),
    ("flaky failed", "flaky", "flaky", Code.FLAKY),
    ("flaky", "failed", "undecided", Code.FLAKY_NOW_FAILS),
    (ANY, "flaky", "undecided", Code.NEWLY_FLAKY),
    (ANY, "passed", "fixed", Code.FIXED),
    ("failed", "failed", "known", Code.KNOWN),  # if it is the same failure, which `known` tells
    ("failed", "unsupported", "undecided", Code.FAILED_NOW_UNSUPPORTED),
    ("skipped unsupported", "failed", "undecided", Code.FAILS_WITHOUT_BASELINE),
)


class Judged(NamedTuple):
    """A finding, before it is given its cell, target and gate."""

    case: str
    status: Status
    code: Code
    facts: Mapping[str, Any] = {}
    log: str = ""
    measure: Measure | None = None

    def instead(self, status: Status, code: Code, **facts: Any) -> "Judged":
        """The same case with another status, and some more facts."""
        return self._replace(status=status, code=code, facts={**self.facts, **facts})


def judge(case: str, old: Result | None, new: Result | None) -> Judged:
    before = old.outcome if old else "missing"
    after = new.outcome if new else "missing"
    status, code = next(row[2:] for row in TABLE if before in row[0].split() and after in row[1].split())
    if old and old.owner and code in (Code.VANISHED, Code.NEWLY_SKIPPED):
        return Judged(case, "skipped", Code.UPSTREAM_CASE_GONE, {"pin": old.owner})
    if code in (Code.PASSED, Code.ADDED):
        return Judged(case, status, code)
    facts = {
        "before": before,
        "after": after,
        "old": old.detail if old else "",
        "new": new.detail if new else "",
    }
    return Judged(case, status, code, facts, new.log if new else "")


def judge_alone(case: str, result: Result) -> Judged:
    """For a run of one pin, which has no other side."""
    facts = {"after": result.outcome, "new": result.detail}
    if result.outcome == "passed":
        return Judged(case, "passed", Code.PASSED)
    if result.outcome == "failed":
        return Judged(case, "failed", Code.FAILS, facts, result.log)
    if result.outcome == "flaky":
        return Judged(case, "flaky", Code.FLAKY, facts, result.log)
    return Judged(case, "skipped", Code.SKIPPED, facts, result.log)
