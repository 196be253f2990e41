from typing import get_args

from hypothesis import given, settings
from hypothesis import strategies as st

from gpuvendor.checks import smoke
from gpuvendor.verdict import cases, decide
from gpuvendor.verdict.model import CellReport, Change, Finding, Report, State
from gpuvendor.verdict.results import Outcome, Result

CELLS, NAMES = ("a", "b"), ("x", "y", "z")
outcomes = st.sampled_from(["passed"] * 6 + list(get_args(Outcome))).map(Result)
results = st.fixed_dictionaries(dict.fromkeys(NAMES, outcomes))
runs = st.fixed_dictionaries(dict.fromkeys(CELLS, st.tuples(results, results)))


def verdict(run):
    findings = [
        Finding(cell, "app", "smoke", judged.case, judged.status)
        for cell, sides in run.items()
        for judged in smoke.check(lambda wanted, sides=sides: [dict(side) for side in sides])
    ]
    cells = tuple(CellReport(cell, "host", {"app": ("smoke",)}, ("lib",)) for cell in CELLS)
    changes = (Change("lib", State("1"), State("2")),)
    return decide.conclude(
        Report(verdict="safe", changes=changes, findings=tuple(findings), cells=cells)
    ).verdict


@settings(max_examples=1000)
@given(runs, st.sampled_from(CELLS), st.sampled_from(["old", "new", "cell"]), st.sets(st.sampled_from(NAMES)))
def test_removing_evidence_never_makes_it_safe(run, cell, part, lost):
    less = {name: sides for name, sides in run.items() if (name, part) != (cell, "cell")}
    if part != "cell":
        less[cell] = tuple(
            {case: result for case, result in side.items() if name != part or case not in lost}
            for name, side in zip(("old", "new"), run[cell], strict=True)
        )
    assert verdict(less) != "safe" or verdict(run) == "safe"


@given(runs)
def test_safe_means_that_all_that_passed_still_passes(run):
    lost = any(
        old[case].outcome == "passed" != new[case].outcome for old, new in run.values() for case in NAMES
    )
    assert verdict(run) != "safe" or not lost


def test_the_table_of_one_case():
    order = ("passed", "failed", "unsupported", "skipped", "flaky", None)
    table = [[cases.judge(old and Result(old), new and Result(new))[0] for new in order] for old in order[:2]]
    assert table == [
        ["passed", "regressed", "regressed", "undecided", "undecided", "undecided"],
        ["fixed", "known", "known", "undecided", "flaky", "undecided"],
    ]
