"""The findings of one smoke or perf gate: those of its cases, and what no case shows."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from gpuvendor.verdict import failures, perf, signs, smoke
from gpuvendor.verdict.cases import Judged
from gpuvendor.verdict.model import BLOCKING, EVIDENCE, OPEN
from gpuvendor.verdict.plan import Rules
from gpuvendor.verdict.results import COMMAND, CheckResult, Result, Run, TargetResult

MOSTLY = 0.8  # with this share of its cases failing, the old side is no state that worked
_MOVED = ("error while loading shared libraries", "Unable to find executable")


def judge(gate: str, sides: Sequence[TargetResult], rules: Rules, is_unsafe: bool) -> list[Judged]:
    checks = [side.checks[gate] for side in sides]
    runs = [check.runs for check in checks]
    edited = {name.rpartition("/")[2] for pin in sides[-1].pins.values() for name in pin.changed}
    found = []
    for judged in smoke.judge(runs) if gate == "smoke" else perf.judge(runs, rules, is_unsafe):
        is_crash = judged[:2] == (COMMAND, "regressed")  # it stands for every case that it cut off
        if judged.status == "known":
            judged = _known(judged, checks, edited | set(sides[-1].edited), sides[-1].built_in)
        found.append(judged if is_crash else _excused(judged, rules))
    if len(sides) > 1 and not any(each.status in BLOCKING for each in found):
        found += [_excused(each, rules) for each in _unseen(found, *checks)]
    warnings = dict.fromkeys(text for check in checks for text in check.warnings)
    found += [Judged("", "warning", text) for text in warnings]
    issues = dict.fromkeys(issue for check in checks for issue in check.issues)
    return [*(Judged("", "not-run", f"the pin was not what ran: {issue}") for issue in issues), *found]


def blocks(gate: str, sides: Sequence[TargetResult], rules: Rules) -> bool:
    return any(judged.status in BLOCKING for judged in judge(gate, sides, rules, False))


def is_steady(gate: str, runs: Sequence[Sequence[Run]], rules: Rules) -> bool:
    found = smoke.judge(runs) if gate == "smoke" else perf.judge(runs, rules)
    return all(each.status in (*EVIDENCE, "known", "skipped", "added") for each in found)


def _excused(judged: Judged, rules: Rules) -> Judged:
    if judged.case and judged.status in (*BLOCKING, *OPEN) and (excuse := rules.excuse(judged.case)):
        return judged._replace(status="ignored", detail=f"{excuse} ({judged.detail})")
    return judged


def _failures(case: str, check: CheckResult) -> list[Result]:
    return [result for run in check.runs if (result := run.cases.get(case)) and result.outcome == "failed"]


def _known(
    judged: Judged, checks: Sequence[CheckResult], edited: Collection[str], folders: Sequence[str]
) -> Judged:
    old, new = (_failures(judged.case, check) for check in checks)
    if difference := failures.difference(old, new, edited):
        is_graver = all(each.kind in failures.GRAVE for each in new) and old[0].kind not in failures.GRAVE
        detail = f"it fails at both pins, but not in the same way: {difference}\n{judged.detail}"
        return judged._replace(status="regressed" if is_graver else "undecided", detail=detail)
    # A case that broke on the way to this machine fails at both pins, and would hide a regression.
    said = "".join(each.detail + each.output for each in new)
    if folders and (sign := next((sign for sign in (*folders, *_MOVED) if sign in said), None)):
        detail = f"it fails on both sides, and may need a file of the machine that built it ({sign})"
        return judged._replace(status="undecided", detail=f"{detail}\n{judged.detail}")
    return judged


def _unseen(found: Sequence[Judged], old: CheckResult, new: CheckResult) -> Iterator[Judged]:
    """What may have gone wrong that no case shows."""
    counts = Counter(each.status for each in found)
    passed, known = sum(counts[status] for status in EVIDENCE), counts["known"]
    for text in new.lacking:
        yield Judged("", "undecided" if known or counts["skipped"] else "warning", text)
    if passed and known >= MOSTLY * (passed + known) and not new.lacking:
        detail = f"{known} of {known + passed} cases fail at both pins, so little was compared"
        yield Judged("", "undecided", f"{detail}; make them pass at the old pin, or skip them")
    skipped = {each.case for each in found if each.status == "skipped"}
    if crowded := {
        case for run in new.runs for case in skipped & run.cases.keys() if run.cases[case].kind == "memory"
    }:
        detail = f"the GPU had no memory for {len(crowded)} of the cases, such as {min(crowded)}"
        yield Judged("", "undecided", f"{detail}; run it on a GPU that nothing else is using")
    whole = [run for run in new.runs if run.wanted is None or COMMAND in run.cases or run.exits]
    if whole and all(run.stopped for run in whole) and (passed or whole[0].cases.keys() == {COMMAND}):
        remedy = "let it go on after a failure, or fix that failure"
        yield Judged(COMMAND, "undecided", f"the tests stopped early: {whole[0].stopped}; {remedy}")
    if sign := signs.new_at(old.runs, new.runs):
        yield Judged(COMMAND, "undecided", f"{sign}, and no case shows why")
    elif passed and (endings := {ending for run in new.runs for ending in run.unreported}):
        yield Judged("", "warning", f"{min(endings)}, as no case shows; only its output was compared")
