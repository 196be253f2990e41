import ast
import itertools
from pathlib import Path
from typing import get_args

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuvendor.verdict import cases, judge
from gpuvendor.verdict.model import Status
from gpuvendor.verdict.results import Outcome, Result, TrialResult
from tests.verdict.trials import plan, report, trial

CELLS, NAMES = ("a", "b"), ("x", "y", "z")
outcomes = st.sampled_from(["passed"] * 6 + list(get_args(Outcome))).map(Result)
results = st.fixed_dictionaries(dict.fromkeys(NAMES, outcomes))
runs = st.fixed_dictionaries(dict.fromkeys(CELLS, st.tuples(results, results)))


def trials(run):
    return {cell: [trial(side) for side in run.get(cell, ({}, {}))] for cell in CELLS}


def verdict(run):
    return judge.judge(plan(CELLS), trials(run)).verdict


@settings(max_examples=1000)
@given(runs, st.sampled_from(CELLS), st.sampled_from(["old", "new", "cell"]), st.sets(st.sampled_from(NAMES)))
def test_removing_evidence_never_makes_it_safe(run, cell, part, lost):
    """But for the old result of a case that is now skipped, which without it is just a new case."""
    lost = {case for case in lost if part != "old" or run[cell][1][case].outcome != "skipped"}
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
    table = [
        [cases.judge("", old and Result(old), new and Result(new)).status for new in order]
        for old in order[:2]
    ]
    assert table == [
        ["passed", "regressed", "regressed", "undecided", "undecided", "undecided"],
        ["fixed", "known", "undecided", "undecided", "flaky", "undecided"],
    ]


@pytest.mark.parametrize(("old", "new"), list(itertools.product([*get_args(Outcome), None], repeat=2)))
def test_nothing_that_worked_and_now_does_not_is_safe(old, new):
    sides = [{"other": Result("passed")} | ({"x": Result(each)} if each else {}) for each in (old, new)]
    lost = (old == "passed" and new != "passed") or (old == "flaky" and new not in ("passed", "flaky"))
    found = report(*map(trial, sides)).verdict
    assert found != "safe" if lost else found == "safe" or old != new


@given(runs)
def test_stored_results_are_judged_the_same(run):
    stored = msgspec.json.decode(msgspec.json.encode(trials(run)), type=dict[str, list[TrialResult]])
    assert judge.judge(plan(CELLS), stored) == judge.judge(plan(CELLS), trials(run))


def test_only_the_verdict_package_gives_a_status():
    """Reports show statuses, and some are also the names of outcomes."""
    package, words = Path(judge.__file__).parents[1], set(get_args(Status)) - set(get_args(Outcome))
    for path in package.rglob("*.py"):
        if (folder := path.relative_to(package).parts[0]) != "verdict":
            for node in ast.walk(ast.parse(path.read_text())):
                assert getattr(getattr(node, "func", None), "id", "") != "Finding", path
                if folder in ("workflows", "trials", "executors", "targets", "checks", "provenance"):
                    assert not (isinstance(node, ast.Constant) and node.value in words), path


@pytest.mark.parametrize(("kind", "verdict"), [("", "safe"), ("memory", "inconclusive")])
def test_a_case_that_a_crowded_gpu_skips_at_both_pins_is_no_agreement(kind, verdict):
    side = trial({"small": Result("passed"), "large": Result("skipped", kind=kind)})
    assert report(side, side).verdict == verdict
