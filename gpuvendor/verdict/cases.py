"""The status of one case, from its result at the old pin and at the new."""

from typing import NamedTuple

from gpuvendor.verdict.model import Measure, Status
from gpuvendor.verdict.results import Result

ANY = "passed failed unsupported skipped flaky missing"
# The first row that matches holds. {old} and {new} are what each side said.
TABLE: tuple[tuple[str, str, Status, str], ...] = (
    (ANY, "missing", "undecided", "vanished: it ran at the old pin and is missing at the new"),
    ("missing", "passed", "added", ""),
    ("missing", ANY, "undecided", "absent at the old pin, and {outcome} at the new: {new}"),
    ("passed", "passed", "passed", ""),
    ("passed", "failed", "regressed", "{new}"),
    ("passed flaky", "unsupported", "regressed", "no longer supported: {new}"),
    ("passed flaky failed", "skipped", "undecided", "newly skipped: {new}"),
    ("flaky", "passed", "flaky", "passes only sometimes at the old pin"),
    ("flaky failed", "flaky", "flaky", "{new}"),
    ("flaky", "failed", "undecided", "flaky at the old pin, and always fails at the new: {new}"),
    (ANY, "flaky", "undecided", "flaky at the new pin only, which may be a race: {new}"),
    (ANY, "passed", "fixed", "was: {old}"),
    ("failed", "failed", "known", "{new}"),  # if it is the same failure, which `failures` tells
    ("failed", "unsupported", "undecided", "failed at the old pin, and is refused at the new: {new}"),
    ("unsupported", "failed", "undecided", "refused at the old pin, and fails at the new: {new}"),
    ("skipped", "failed", "undecided", "did not run at the old pin, and fails at the new: {new}"),
    ("skipped unsupported", "skipped unsupported", "skipped", "{outcome}: {new}"),
)


class Judged(NamedTuple):
    case: str
    status: Status
    detail: str = ""
    log: str = ""
    measure: Measure | None = None


def judge(case: str, old: Result | None, new: Result | None) -> Judged:
    before, after = (each.outcome if each else "missing" for each in (old, new))
    status, text = next(row[2:] for row in TABLE if before in row[0].split() and after in row[1].split())
    detail = text.format(old=(old and old.detail) or before, new=new and new.detail, outcome=after)
    return Judged(case, status, detail, new.log if new else "")


def judge_alone(case: str, result: Result) -> Judged:
    """For a run of one pin, which has no other side."""
    if result.outcome == "skipped" or result.outcome == "unsupported":
        return Judged(case, "skipped", f"{result.outcome}: {result.detail}", result.log)
    return Judged(case, result.outcome, result.detail, result.log)
