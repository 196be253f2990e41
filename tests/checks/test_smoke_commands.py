"""The library ships the results that its smoke test gives, so that each test can choose them."""

import pytest

from gpuvendor.checks import formats
from tests.runners import junit


def test_a_fix_does_not_pay_for_a_regression(compare):
    old, new = junit(a="pass", b="fail", c="fail", d="pass"), junit(a="fail", b="pass", c="fail", d="pass")
    assert compare(old, new, 1) == {"a": "regressed", "b": "fixed", "c": "known", "d": "passed"}


def test_a_known_failure_does_not_block(compare):
    assert compare(junit(a="pass", b="fail"), junit(a="pass", b="fail"), 0) == {"a": "passed", "b": "known"}


@pytest.mark.parametrize(
    "new",
    [
        junit(a="pass"),
        junit(a="pass", b="skip"),
        "true",
        "echo '<a' > $GPUVENDOR_RESULT",
        junit(a="pass", b="pass", c="fail"),
    ],
)
def test_a_case_that_vanished_is_newly_skipped_or_is_new_and_fails(compare, new):
    assert "undecided" in compare(junit(a="pass", b="pass"), new, 3).values()


@pytest.mark.parametrize(
    "new",
    [
        junit(a="pass", b="pass") + "; exit 1",
        junit(a="pass", b="fail") + "; kill -SEGV $$",
        "kill -SEGV $$",
        "exit 1",
    ],
)
def test_a_bad_ending_that_no_case_explains(compare, new):
    assert compare(junit(a="pass", b="fail"), new, 1)["(command)"] == "regressed"


def test_a_hang(compare):
    assert compare("true", "sleep 600", 1, timeout="2s") == {"(command)": "regressed"}


def flaky(**others):
    return f"if mkdir ../once; then {junit(a='fail', **others)}; else {junit(a='pass', **others)}; fi"


def test_flaky_at_both_pins(compare):
    assert compare(flaky(b="pass"), flaky(b="pass"), 0) == {"a": "flaky", "b": "passed"}


def test_flaky_at_the_new_pin_alone_may_be_a_race(compare):
    assert compare(junit(a="pass", b="pass"), flaky(b="pass"), 3, time_budget="1s")["a"] == "undecided"


def test_a_crash_now_and_then_at_the_new_pin(compare):
    assert (
        compare(junit(a="pass"), f"mkdir ../once && kill -SEGV $$; {junit(a='pass')}", 3, time_budget="1s")[
            "(command)"
        ]
        == "undecided"
    )


def test_ignored_cases_are_shown_and_are_no_evidence(compare):
    assert (
        compare(junit(s1="pass", b="pass"), junit(s1="fail", b="pass"), 0, ignore={"s*": "unused"})["s1"]
        == "ignored"
    )


def test_ignoring_everything_shows_nothing(compare):
    assert compare(junit(a="pass"), junit(a="fail"), 3, ignore={"*": "unused"})["a"] == "ignored"


def test_a_check_that_edits_the_candidate(compare):
    assert compare("true", "echo : > third_party/lib/test.sh", 3)[""] == "undecided"


def test_a_run_that_no_longer_crashes(compare):
    assert compare("kill -SEGV $$", junit(a="pass"), 0) == {"(command)": "fixed", "a": "added"}


@pytest.mark.parametrize("later", [junit(a="fail", b="fail"), "kill -SEGV $$"])
def test_a_failure_that_shows_only_in_a_rerun(compare, later):
    steady = junit(a="pass", b="fail")
    assert (
        "undecided"
        in compare(steady, f"if mkdir ../once; then {steady}; else {later}; fi", 3, time_budget="5s").values()
    )


def test_ctest_shows_the_assertion_that_googletest_failed(tmp_path):
    output = "[ RUN ] A.B\n/src/t.cc:3: Failure\nValue of: ok()\n  Actual: false\n[ FAILED ] A.B"
    case = f'<testcase name="A.B" status="fail"><failure/><system-out>{output}</system-out></testcase>'
    (tmp_path / "result.xml").write_text(f"<testsuite>{case}</testsuite>")
    [result] = formats.read_tests(tmp_path / "result.xml").values()
    assert result.detail == "t.cc:3: Failure Value of: ok() Actual: false"


def test_a_crash_that_cut_cases_off_cannot_be_ignored(compare):
    old, new = junit(a="pass", b="pass"), junit(a="pass") + "; kill -SEGV $$"
    assert compare(old, new, 1, ignore={"(*": "it crashes on exit"})["(command)"] == "regressed"
