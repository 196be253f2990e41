"""The judgement of one case, from its result at the old pin and at the new."""

from collections.abc import Iterable

from gpuvendor.verdict.model import Status
from gpuvendor.verdict.results import Result, Results

_NOT_TRIED = ("skipped", "unsupported")


def judge(old: Result | None, new: Result | None) -> tuple[Status, str]:
    if new is None:
        return "undecided", "vanished: it ran at the old pin and is missing at the new"
    if old is None:
        passes = new.outcome == "passed"
        return (
            ("added", "")
            if passes
            else ("undecided", f"absent at the old pin, and {new.outcome} at the new: {new.detail}")
        )
    before = old.outcome
    if new.outcome == "passed":
        if before == "flaky":
            return "flaky", "passes only sometimes at the old pin"
        return ("fixed", f"was: {old.detail or before}") if before != "passed" else ("passed", "")
    if new.outcome == "skipped" and before not in _NOT_TRIED:
        return "undecided", f"newly skipped: {new.detail}"
    if new.outcome in _NOT_TRIED:
        if before in ("passed", "flaky"):
            return "regressed", f"no longer supported: {new.detail}"
        return ("known" if before == "failed" else "skipped"), f"{new.outcome}: {new.detail}"
    if new.outcome == "flaky":
        if before in ("flaky", "failed"):
            return "flaky", new.detail
        return "undecided", f"flaky at the new pin only, which may be a race: {new.detail}"
    if before == "passed":
        return "regressed", new.detail
    if before == "failed":
        return "known", new.detail
    if before == "flaky":
        return "undecided", f"flaky at the old pin, and always fails at the new: {new.detail}"
    if before == "unsupported":
        return "known", f"unsupported at the old pin, and fails at the new: {new.detail}"
    return "undecided", f"did not run at the old pin, and fails at the new: {new.detail}"


def judge_alone(result: Result) -> tuple[Status, str]:
    """For a run of one pin, which has no other side."""
    if result.outcome in _NOT_TRIED:
        return "skipped", f"{result.outcome}: {result.detail}"
    statuses: dict[str, Status] = {"passed": "passed", "flaky": "flaky"}
    return statuses.get(result.outcome, "failed"), result.detail


def worth_rerunning(sides: Iterable[Results]) -> list[str]:
    """The cases that failed on some side. One failure does not tell a fault from a flaky case."""
    failing = (case for side in sides for case, result in side.items() if result.outcome == "failed")
    return list(dict.fromkeys(failing))


def settle(first: Result, again: Result | None) -> Result:
    """One result for two runs of a case at the same pin."""
    if again is None or {first.outcome, again.outcome} != {"passed", "failed"}:
        return first
    failure = first if first.outcome == "failed" else again
    return Result("flaky", failure.detail, failure.log)
