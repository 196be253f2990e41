"""Rules 6 and 8: noise is measured, and `known` means the same failure, of about the same size."""

import random

import pytest

from gpuvendor.config.settings import Gate
from gpuvendor.verdict.results import CRASH, NOT_STARTED, Result, Stop, Tally
from tests.verdict.trials import command, judged, outcome, side, table


def failing(*texts, kind="failure", **more):
    runs = (command({"good": "passed", "bad": Result("failed", output=text, kind=kind)}) for text in texts)
    return side(*runs, **more)


@table(
    {
        "a measured value, a little off": (["error 0.0213 > 0.01"], ["error 2.14e-2 > 0.01"]),
        "a time that varies": (["took 12 ms", "took 9 ms"], ["took 14 ms", "took 14 ms"]),
        "an address that varies": (["at 0x7ffd12", "at 0x7ffe34"], ["at 0x55aa00", "at 0x55bb11"]),
        "a folder that varies": (["in /tmp/abc", "in /tmp/qrs"], ["in /tmp/xyz", "in /tmp/klm"]),
        "the version": (["lib v1.0.0, 1.0"], ["lib v1.1.0, 1.1"]),
        "the version as a number": (["version 10000"], ["version 10100"]),
        "a line of a changed file": (["lib.h:20: bad"], ["lib.h:31: bad"]),
    }
)
def test_the_same_failure_with(case):
    assert outcome(failing(*case[0]), failing(*case[1])) == "safe"


@table(
    {
        "other arguments": ("Assertion `add(1, 2) == 3' failed", "Assertion `add(2, 2) == 4' failed"),
        "another line": ("FAIL at test.c:20", "FAIL at test.c:12"),
        "another part": ("a: ok\nb: WRONG", "a: WRONG\nb: ok"),
        "another case": ("case 3 failed", "case 1 failed"),
        "one more": ("mismatch", "mismatch\nmismatch"),
        "an earlier end": ("step one\nstep two", "step one"),
        "a NaN": ("error is 0.5", "error is nan"),
        "another code": ("CUDA error 700", "CUDA error 701"),
        "a far larger error": ("max error 0.000002", "max error 500.25"),
    }
)
def test_another_failure_with(case):
    old, new = case
    assert outcome(failing(old, old, old), failing(new, new, new)) == "fails-differently"


def test_an_error_that_varies_and_has_grown():
    assert (
        outcome(failing("off by 0.02", "off by 0.03"), failing("off by 500.1", "off by 499"))
        == "fails-differently"
    )


def test_a_failure_that_becomes_a_crash():
    assert judged(failing(""), failing("", kind=CRASH)).verdict == "unsafe"
    assert judged(failing(""), failing("", kind="error")).verdict == "inconclusive"


def test_what_varies_from_run_to_run_neither_blocks_nor_hides():
    chance = random.Random(0)

    def line(word):
        name = "".join(chance.choices("abcdefghijklmnop", k=8))
        return f"{word} {chance.randrange(10**6)} at {chance.getrandbits(48):#x} in work/{name}/out"

    def noisy(word):
        return failing(*(line(word) for _ in range(8)))

    for _ in range(100):
        assert outcome(noisy("wrong"), noisy("wrong")) == "safe"
        assert outcome(noisy("wrong"), noisy("overflow")) == "fails-differently"


@table(
    {
        "could not be started": (failing("", kind=NOT_STARTED), "not-started"),
        "had new commands on the old side": (failing("", is_unproved=True), "old-side-unproved"),
        "names the machine that built it": (
            failing("no /cache/data", built_in=("/cache",)),
            "needs-build-machine",
        ),
        "stopped the others": (
            side(command({"a": "passed", "b": "failed"}, stop=Stop("line"))),
            "stopped-early",
        ),
    }
)
def test_a_failure_at_both_pins_that(case):
    trial, expected = case
    assert outcome(trial, trial) == expected


@pytest.mark.parametrize("idle", ["skipped", "failed"])
@table(
    {
        "half": (1, Gate(), "safe"),
        "most": (200, Gate(), "too-few-passed"),
        "most, where that is allowed": (200, Gate(max_skipped="100%"), "safe"),
        "most, by name": (200, Gate(ignore={"gpu*": "no GPU here"}), "safe"),
    }
)
def test_cases_that_pass_at_neither_pin(case, idle):
    count, gate, expected = case
    trial = side(command({"imports": "passed"} | {f"gpu{number}": idle for number in range(count)}))
    assert outcome(trial, trial, gate) == expected


@table(
    {
        "inside one program": {
            "inner": {"a": Result("passed"), "b": Result("skipped"), "c": Result("skipped")}
        },
        "in a summary": {"tally": Tally(passed=1, skipped=200)},
    }
)
def test_most_cases_are_skipped(case):
    assert outcome(side(command(**case)), side(command(**case))) == "too-few-passed"


def test_upstreams_own_tests_do_not_make_up_for_the_projects():
    upstreams = {f"lib{number}": Result("passed", owner="lib") for number in range(9)}
    trial = side(command(upstreams | {"a": "passed", "b": "skipped", "c": "skipped"}))
    assert outcome(trial, trial) == "too-few-passed"


@table(
    {
        "the version": (["t[lib-1.0.0]"], ["t[lib-1.1.0]"], "safe"),
        "an address": (["t[0x7f01]", "t[0x7f02]"], ["t[0x7f03]"], "safe"),
        "a random word": (["t[abc]", "t[qrs]"], ["t[xyz]"], "safe"),
        "another size": (["t[64]", "t[64]"], ["t[128]"], "vanished"),
        "a number that is only like the version": (["t[10]", "t[10]"], ["t[11]"], "vanished"),
    }
)
def test_a_name_that_holds(case):
    old_names, new_names, expected = case
    old = side(*(command({"a": "passed", name: "passed"}) for name in old_names))
    assert outcome(old, side(*(command({"a": "passed", name: "passed"}) for name in new_names))) == expected
    broken = side(*(command({"a": "passed", name: "failed"}) for name in new_names))
    assert judged(old, broken).verdict == ("unsafe" if expected == "safe" else "inconclusive")
