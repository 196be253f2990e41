"""`known` means the same failure."""

import random

import pytest

from gpuvendor.verdict.results import Result
from tests.verdict.trials import report, trial


def verdict(old, new, kinds=("failure", "failure")):
    """Each side gives the text of its failure in each of three runs."""
    sides = (
        trial(
            *({"good": Result("passed"), "bad": Result("failed", output=text(), kind=kind)} for _ in range(3))
        )
        for text, kind in zip((old, new), kinds, strict=True)
    )
    return report(*sides).verdict


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("max error 0.013 > 0.01 after 12 ms", "max error 1.5e-2 > 0.01 after 9 ms"),
        ("expected 4, got 5", "expected 4, got -7"),
        ("E   assert 41 == 42\nE    +  where 41 = f(1)", "E   assert 43 == 42\nE    +  where 43 = f(1)"),
        ("==123==ERROR at 0x7ffd12 in /tmp/abc/x.bin", "==98==ERROR at 0x55aa00 in /tmp/qrs/y.bin"),
        ("lib 1.2.0: /opt/a/lib.h: bad", "lib 1.3.0: /opt/b/lib.h: bad"),
        ("==== 1 failed in 0.52s ====", "=== 1 failed in 10.52s ==="),
    ],
)
def test_the_same_failure(old, new):
    assert verdict(lambda: old, lambda: new) == "safe"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Assertion `add(1, 2) == 3' failed", "Assertion `add(2, 2) == 4' failed"),
        ("FAIL at test.c:20", "FAIL at test.c:12"),
        ("a: ok\nb: WRONG", "a: WRONG\nb: ok"),
        ("case 3 failed", "case 1 failed"),
        ("mismatch", "mismatch\nmismatch"),
        ("step one\nstep two", "step one"),
        ("error is 0.5", "error is nan"),
        ("CUDA error 700", "CUDA error 701"),
    ],
)
def test_another_failure(old, new):
    assert verdict(lambda: old, lambda: new) == "inconclusive"


def test_a_failure_that_becomes_a_crash():
    assert verdict(str, str, ("exit code 1", "crash")) == "unsafe"
    assert verdict(str, str, ("exit code 1", "exit code 23")) == "inconclusive"


def test_what_varies_from_run_to_run_neither_blocks_nor_hides():
    chance = random.Random(0)

    def noisy(word):
        name = lambda: "".join(chance.choices("abcdefghijklmnop", k=8))  # noqa: E731
        return lambda: f"{word} {chance.randrange(10**6)} at {chance.getrandbits(48):#x} in work/{name()}/out"

    for _ in range(100):
        assert verdict(noisy("wrong"), noisy("wrong")) == "safe"
        assert verdict(noisy("wrong"), noisy("overflow")) == "inconclusive"


@pytest.mark.parametrize(("known", "expected"), [(3, "safe"), (9, "inconclusive")])
def test_an_old_side_that_hardly_works(known, expected):
    cases = {str(number): Result("failed" if number else "passed") for number in range(known + 1)}
    assert report(trial(cases), trial(cases)).verdict == expected
