"""Every finding has a code, and only `report` has words for it."""

import re
from pathlib import Path

from msgspec.structs import replace

from gpuvendor.report import details, words
from gpuvendor.verdict import baseline, judge
from gpuvendor.verdict.codes import Code
from gpuvendor.verdict.model import Origin
from gpuvendor.verdict.results import TrialResult
from tests.verdict.trials import command, judged, plan, side, table

DOCS = Path(__file__).parents[2] / "docs"


def test_every_code_has_words():
    assert {*details._TEMPLATES, *details._FUNCTIONS, *words._GAPS} == set(Code)


def test_every_code_is_documented():
    documented = set(re.findall(r"`([a-z-]+)`", (DOCS / "codes.md").read_text()))
    assert {code.value for code in Code if code} - documented == set()


def test_the_judge_gives_codes_and_no_words():
    trials = [TrialResult({"app": side(command({"a": outcome}))}) for outcome in ("passed", "failed")]
    report = judge.judge(plan(), {"a": trials})
    assert report.reason == "" and all(finding.code and not finding.detail for finding in report.findings)


@table(
    {
        "lacks the test script": (command(code=127), command(), True),
        "has the tests": (command(), command(), False),
        "lacks one test": (command({"a": "passed"}), command({"a": "passed", "b": "passed"}), False),
        "has a test that now fails": (command(), command(code=1), False),
        "has a test that is gone": (command({"a": "passed"}), command({"b": "passed"}), False),
    }
)
def test_the_working_tree_serves_as_the_old_side_only_if_the_last_commit(case):
    old, new, expected = case
    report = replace(judged(side(old), side(new)), project=Origin(read=("check.sh",)))
    assert baseline.old_side_failed(report) == expected
