"""The findings of one smoke or perf gate."""

from collections.abc import Iterator, Sequence

from gpuvendor.verdict import perf, smoke
from gpuvendor.verdict.cases import Judged
from gpuvendor.verdict.model import BLOCKING, OPEN
from gpuvendor.verdict.plan import Rules
from gpuvendor.verdict.results import COMMAND, CheckResult, TargetResult

_MOVED = ("error while loading shared libraries", "Unable to find executable")


def judge(gate: str, sides: Sequence[TargetResult], rules: Rules, is_unsafe: bool) -> Iterator[Judged]:
    checks = [side.checks[gate] for side in sides]
    for issue in dict.fromkeys(issue for check in checks for issue in check.issues):
        yield Judged("", "not-run", f"the pin was not what ran: {issue}")
    runs = [check.runs for check in checks]
    for judged in smoke.judge(runs) if gate == "smoke" else perf.judge(runs, rules, is_unsafe):
        is_crash = judged[:2] == (COMMAND, "regressed")  # it stands for every case that it cut off
        if judged.status in (*BLOCKING, *OPEN) and not is_crash and (excuse := rules.excuse(judged.case)):
            yield judged._replace(status="ignored", detail=f"{excuse} ({judged.detail})")
        elif judged.status == "known" and sides[-1].built_in:
            yield _elsewhere(judged, checks[-1], sides[-1].built_in)
        else:
            yield judged


def blocks(gate: str, sides: Sequence[TargetResult], rules: Rules) -> bool:
    return any(judged.status in BLOCKING for judged in judge(gate, sides, rules, False))


def _elsewhere(judged: Judged, check: CheckResult, folders: Sequence[str]) -> Judged:
    """A case that broke on the way to this machine fails at both pins, and would hide a regression."""
    results = (run.cases[judged.case] for run in check.runs if judged.case in run.cases)
    said = "".join(each.detail + each.output for each in results)
    if not (sign := next((sign for sign in (*folders, *_MOVED) if sign in said), None)):
        return judged
    detail = f"it fails on both sides, and may need a file of the machine that built it ({sign})"
    return judged._replace(status="undecided", detail=f"{detail}\n{judged.detail}")
