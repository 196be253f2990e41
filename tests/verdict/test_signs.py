"""Rule 5: results are declared, and one rule alone reads prose."""

import random

from gpuvendor.checks import tallies
from gpuvendor.verdict import prose
from gpuvendor.verdict.results import Result, Tally
from tests.verdict.trials import command, graph, outcome, side, step, table


def printing(*texts):
    return side(*(command(alarms=prose.alarms(text, with_skips=True)) for text in texts))


@table(
    {
        "FAILED": ("PASSED", "FAILED", "failure-printed"),
        "Failed": ("Disposition: Passed", "Disposition: Failed", "failure-printed"),
        "an error": ("", "error: no such kernel", "failure-printed"),
        "a count of errors": ("ERROR SUMMARY: 0 errors", "ERROR SUMMARY: 2 errors", "failure-printed"),
        "a larger count": ("2 mismatches", "900 mismatches", "failure-printed"),
        "a numbered case": ("rank 0 passed", "rank 0 failed", "failure-printed"),
        "another failure": ("a: FAILED\nb: ok", "a: ok\nb: FAILED", "failure-printed"),
        "a skip": ("", "SKIP: needs fp8", "failure-printed"),
        "the same failure": ("2 errors", "2 errors", "safe"),
        "a fix": ("3 passed, 2 failed", "5 passed, 0 failed", "safe"),
        "a count of none": ("", "# FAIL:  0\nno errors, 0 failures", "safe"),
        "a measured error": ("max error: 0", "max error: 1e-07", "safe"),
        "an exclamation": ("", "done!", "safe"),
    }
)
def test_a_passing_command_that_prints(case):
    old, new, expected = case
    assert outcome(printing(old), printing(new)) == expected


def test_a_line_that_comes_and_goes_at_both_pins_is_no_sign():
    chance = random.Random(0)

    def runs(least):
        return printing(
            *("connect failed, trying again\n" * chance.randint(least, least + 5) for _ in range(8))
        )

    assert all(outcome(runs(0), runs(0)) == "safe" for _ in range(100))
    assert all(outcome(runs(0), runs(6)) == "failure-printed" for _ in range(100))


def test_a_passing_case_that_prints_a_failure():
    new = command({"a": Result("passed", output="Disposition: Failed")})
    assert outcome(side(command({"a": "passed"})), side(new)) == "failure-printed"


@table(
    {
        "is new": ([()], [("overflow a.c:3",)], "sanitizer"),
        "shows once": ([(), ()], [(), ("data race a.c:3",)], "sanitizer"),
        "is made once more": ([("Invalid read",)], [("Invalid read", "Invalid read")], "sanitizer"),
        "has moved a line": ([("overflow lib.h:3",)], [("overflow lib.h:9",)], "safe"),
        "is gone": ([("overflow a.c:3",)], [()], "safe"),
    }
)
def test_a_sanitizers_report_that(case):
    old, new = (side(*(command(reports=reports) for reports in runs)) for runs in case[:2])
    assert outcome(old, new) == case[2]


def runs_app(code, *above):
    """`app` runs twice, below these programs. The first time it ends with the code."""
    chain = [step(name, reads, parent=at, **more) for at, (name, reads, more) in enumerate(above)]
    programs = (step("app", "app", parent=len(above), code=ending) for ending in (code, 0))
    return side(check=graph(step("sh"), *chain, *programs))


@table(
    {
        "a pipe": ([], "program-fails"),
        "a script": ([("bash", "run.sh", {})], "program-fails"),
        "a test that runs the pin's code": ([("python", "lib/lib.py", {})], "safe"),
        "a runner that writes results": ([("ctest", "", {"wrote_results": True})], "safe"),
    }
)
def test_a_bad_ending_below(case):
    above, expected = case
    assert outcome(runs_app(0, *above), runs_app(1, *above)) == expected
    assert outcome(runs_app(1, *above), runs_app(1, *above)) == "safe"


def test_a_command_that_ends_well_though_all_its_tests_end_badly():
    piped = side(
        check=graph(
            step("sh"), step("app", "app", "pipe:1", parent=0, code=1), step("tee", "pipe:1", parent=0)
        )
    )
    assert outcome(piped, piped) == "no-program-passed"


@table(
    {
        "another exit code": (command({"a": "passed", "b": "failed"}, code=23), "other-exit-code"),
        "a failure in a file that was written over": (
            command({"a": "passed", "b": "failed"}, inner={"c": Result("failed")}),
            "unreported-failure",
        ),
    }
)
def test_the_same_cases_with(case):
    new, expected = case
    old = command({"a": "passed", "b": "failed"}, inner=dict.fromkeys(new.inner, Result("passed")))
    assert outcome(side(old), side(new)) == expected


@table(
    {
        "unittest": ("Ran 5 tests in 0.001s\n\nOK (skipped=2)", Tally(3, 2)),
        "CTest": ("100% tests passed, 0 tests failed out of 2\n\t  1 - gpu (Skipped)", Tally(1, 1)),
        "Catch2": ("All tests passed (9 assertions in 3 test cases)", Tally(3, 0)),
        "Catch2 with skips": ("test cases: 5 | 1 passed | 4 skipped", Tally(1, 4)),
        "prose": ("3 skipped rows, test 0 passed", Tally()),
    }
)
def test_the_summary_of(case):
    assert tallies.read(case[0]) == case[1]
