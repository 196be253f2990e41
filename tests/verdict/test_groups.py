"""Support queries, and the grouping of the suite's failures, from results to the rendered report."""

import pytest

from gpuvendor.report import outline, words
from gpuvendor.verdict import groups, judge
from gpuvendor.verdict.model import CellReport, Report
from gpuvendor.verdict.plan import Plan, Rules
from gpuvendor.verdict.results import BuildResult, CheckResult, Result, Run, TargetResult, TrialResult


def judged(cases):
    """`cases` gives each id its old and its new result, as keywords."""

    def trial(side):
        results = {
            name: Result(**{"parameters": name, "is_query": "support" in name} | pair[side])
            for name, pair in cases.items()
        }
        checks = {"smoke": CheckResult((Run(results),))}
        return TrialResult({"kernels": TargetResult(BuildResult(Result("passed")), checks=checks)})

    report = Report(verdict="inconclusive", cells=(CellReport("gpu", "cuda", {"kernels": ("smoke",)}),))
    plan = Plan(report, Rules({}, 0), {"kernels": ("smoke",)}, {"gpu": {"kernels": ()}}, command=("compare",))
    return words.worded(judge.judge(plan, {"gpu": [trial(0), trial(1)]}))


PASSED, SKIPPED = {"outcome": "passed", "engine": "eng1"}, {"outcome": "skipped"}
REFUSED = {"outcome": "unsupported", "kind": "refusal", "detail": "Stats must be packed"}
LAUNCH, QUERY = "sdpa/fwd/keys=1", "sdpa/fwd-support/keys=1"


@pytest.mark.parametrize(
    ("launch", "query", "verdict"),
    [
        ((PASSED, PASSED), (PASSED, PASSED), "safe"),
        ((PASSED, PASSED), (PASSED, REFUSED), "unsafe"),
        ((PASSED, PASSED), (PASSED, SKIPPED), "inconclusive"),
        ((SKIPPED, SKIPPED), (PASSED, PASSED), "inconclusive"),
        ((SKIPPED, SKIPPED), (REFUSED, PASSED), "inconclusive"),
    ],
)
def test_a_query_can_block_a_bump_but_is_no_evidence_for_it(launch, query, verdict):
    report = judged({LAUNCH: launch, QUERY: query})
    assert (report.verdict, report.cells[0].queries) == (verdict, 1)


def test_a_query_that_is_asked_for_alone_is_judged():
    assert [each.status for each in judged({QUERY: (PASSED, PASSED)}).findings if each.case] == ["passed"]


def test_many_failures_of_one_cause_are_one_entry_that_says_what_they_share():
    cases = {}
    for operation in ("fwd", "bwd"):
        for keys in range(1, 400):
            name = f"sdpa/{operation}{'-causal' * (keys % 3 == 0)}/heads={keys % 5 + 1},keys={keys}"
            detail = f"dq is {-keys / 7:g} at (0, {keys}), expected 1e-{keys:02}"
            wrong = {"outcome": "failed", "kind": "wrong value", "detail": detail, "engine": "eng2"}
            wrong["smaller"] = "sdpa/bwd/keys=1" * (keys == 50)
            cases[name] = PASSED, wrong if operation == "bwd" and keys % 128 else PASSED
    report = judged(cases | {QUERY: (PASSED, REFUSED)})
    many, one = outline.findings(report)[0].entries
    assert many.title.endswith("and 395 more")
    assert many.lines[1:] == ("all 396 share: bwd, keys not a multiple of 128", "engine eng1 -> eng2")
    assert "--case=sdpa/bwd/keys=1 " in many.command
    assert one.lines[0] == "no longer supported: Stats must be packed"
    assert len(report.regressions) == 397


def test_operations_that_fail_alike_are_named_together():
    def ids(operations, size):
        return [f"primitives/{operation}-i32{size}/count=7" for operation in operations]

    every = ("negate", "add", "reduce", "sort")
    passing = [*ids(every, ""), *ids(every[2:], "-past 4 GiB"), *ids(every, "-past 4 GiB-past 2^31 elements")]
    shared = groups.shared_traits(ids(every[:2], "-past 4 GiB"), passing)
    assert shared == ["add or negate", "past 4 GiB", "not past 2^31 elements"]
