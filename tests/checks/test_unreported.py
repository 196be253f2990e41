"""Trouble that no case shows must not pass, and harmless changes in a command's output must not block."""

import random
import sys

import pytest

from gpuvendor.checks import output
from gpuvendor.verdict import signs
from gpuvendor.verdict.results import Run
from tests.checks.test_known_failures import ANSWER, PYTEST, quick_pytest  # noqa: F401
from tests.checks.test_smoke_commands import compare, junit  # noqa: F401

IS_BAD = '"41" in open("third_party/lib/lib.h").read()'
PLAIN_PYTEST = PYTEST.partition(" --junitxml")[0]
FILES = {
    "test_known.py": "def test_ok(): pass\ndef test_known(): assert 0\n",
    "test_fixed.py": f"def test_fixed():\n  if not {IS_BAD}: raise ValueError\n",
    "test_answer.py": ANSWER,
    "test_other.py": "def test_other(): pass\n",
    "test_skips.py": f"import pytest\ndef test_skips():\n  if {IS_BAD}: pytest.skip()\n",
    "test_shapes.py": f"from pytest import mark\n@mark.parametrize('n', range(3 - ({IS_BAD})))\n"
    "def test(n): pass\n",
    "test_unit.py": f"from unittest import *\nclass T(TestCase):\n  @skipIf({IS_BAD}, '')\n"
    "  def test(_): pass\n",
    # It always fails one check; given an argument, it says so and ends well.
    "two.c": """#include <stdio.h>
#include "lib.h"
int main(int count, char **words) {
  printf("answer %d at %p\\nfirst: FAILED\\n", ANSWER, words);
  if (ANSWER != 42) puts(count > 1 ? "second: FAILED" : "second: mismatch");
  return count == 1;
}""",
    "quiet.c": '#include "lib.h"\nint main(int count, char **words) { return count > 1 || ANSWER != 42; }\n',
}
BUILD = "for name in main two quiet; do cc -Ithird_party/lib $name.c -o $name; done"
SCRIPTS = {
    "a fix beside a program that breaks": (
        f"{PYTEST} test_known.py test_fixed.py; code=$?; ./main; exit $((code | $?))",
        "main ended with exit code 1 at the new pin only",
    ),
    "a result file that the next runner overwrites": (
        f"{PYTEST} test_known.py test_answer.py; {PYTEST} test_other.py",
        "it prints",
    ),
    "a program that fails at both pins": ("./two; echo done", 'it prints "second: mismatch"'),
    "the same beside a runner": (f"./two; {PYTEST} test_known.py", 'it prints "second: mismatch"'),
    "a program that fails once more": (
        "./quiet bad; ./quiet; true",
        "2 times at the new pin and 1 at the old",
    ),
    "a program that always ends well": ("./two lenient", 'it prints "second: FAILED"'),
    "pytest that skips": (f"{PLAIN_PYTEST} test_other.py test_skips.py", "a test is skipped"),
    "pytest that finds fewer": (f"{PLAIN_PYTEST} test_shapes.py", "2 passed tests at the new pin and 3"),
    "unittest that skips all": (f"{sys.executable} -m unittest test_unit", "counts no test that passed"),
}


@pytest.mark.parametrize(("script", "reason"), SCRIPTS.values(), ids=SCRIPTS)
def test_a_script_that_hides_a_regression(project, upstream, script, reason):
    project.write(FILES | {"run.sh": script})
    project.with_library(upstream, target={"build": {"run": BUILD}, "smoke": {"run": "sh run.sh"}})
    assert reason in project.run("bump", "lib", "--json", code=3).json["reason"]
    project.run("bump", "lib", "--to", "v1.1")


@pytest.mark.parametrize(("more", "code"), [("", 3), (" && ./app", 0)])
def test_a_runner_that_skips_every_test_is_no_evidence(project, upstream, more, code):
    project.write({"test_gpu.py": f"import pytest\n@pytest.mark.skip('no GPU')\n{ANSWER}"})
    project.with_library(upstream, target={"smoke": {"run": PLAIN_PYTEST + more}})
    reason = project.run("bump", "lib", "--to", "v1.1", "--json", code=code).json["reason"]
    assert ("no test that passed, and 1 skipped" in reason) == bool(code)


def test_a_failure_that_no_case_shows_is_a_warning(project, upstream):
    project.write(FILES | {"run.sh": "./quiet bad; ./main"})
    project.with_library(upstream, target={"build": {"run": BUILD}, "smoke": {"run": "sh run.sh"}})
    [warning] = project.run("bump", "lib", "--to", "v1.1", "--json").findings("warning")
    assert warning["detail"].startswith("quiet ended with exit code 1")


CTEST = """cmake_minimum_required(VERSION 3.20)
project(app C)
add_executable(app main.c)
target_include_directories(app PRIVATE third_party/lib)
target_compile_options(app PRIVATE -fsanitize=undefined)
target_link_options(app PRIVATE -fsanitize=undefined)
enable_testing()
add_test(app sh -c "seq 10000; ./app")
"""
OWN = {"build": {"run": "cc -fsanitize=undefined -Ithird_party/lib main.c -o app"}}


@pytest.mark.parametrize(
    "target",
    [OWN, {"build": {"cmake": "."}, "smoke": {"ctest": True}}],
    ids=["alone", "under CTest"],
)
def test_a_sanitizer_that_lets_the_test_pass(project, upstream, target):
    upstream.release(
        "v2.0", {"lib.h": "volatile int big = 2147483647, sum;\n#define ANSWER (sum = big + 1, 42)\n"}
    )
    project.write({"CMakeLists.txt": CTEST})
    project.with_library(upstream, target=target)
    assert "signed integer overflow in main.c" in project.run("bump", "lib", "--json", code=3).json["reason"]


@pytest.mark.parametrize(
    ("old", "new", "code"),
    [
        ("echo '========= ERROR SUMMARY: 0 errors'", "echo '========= ERROR SUMMARY: 2 errors'", 3),
        ("echo '========= ERROR SUMMARY: 2 errors'", "echo '========= ERROR SUMMARY: 2 errors'", 0),
        ("echo '3 passed in 0.1s'", "echo 'warning: failed to load a plugin'; echo '4 passed in 0.2s'", 0),
        ("echo 'SKIP: needs two GPUs'", "echo 'SKIP: needs two GPUs'; echo '# FAIL:  0'", 0),
        ("true", "echo 'Test 0 passed'; echo '3 skipped rows'", 0),
        (junit(a="pass", b="skip"), f"echo '1 passed, 1 skipped in 0.1s'; {junit(a='pass', b='skip')}", 0),
    ],
)
def test_what_a_passing_command_prints(compare, old, new, code):  # noqa: F811
    assert ("undecided" in compare(old, new, code).values()) == bool(code)


@pytest.mark.parametrize(
    ("text", "passed", "skipped"),
    [
        ("===== 3 passed, 2 skipped, 1 warning in 0.12s =====", 3, 2),
        ("1 failed, 12 passed in 61.03s (0:01:01)", 12, 0),
        ("[  PASSED  ] 4 tests.\n[  SKIPPED ] 1 test, listed below:\n[  SKIPPED ] Gpu.Runs", 4, 1),
        ("Ran 5 tests in 0.001s\n\nOK (skipped=2)", 3, 2),
        ("1/2 Test #1: a ...***Skipped   0.00 sec\n100% tests passed, 0 tests failed out of 2", 1, 1),
        ("All tests passed (9 assertions in 3 test cases)", 3, 0),
    ],
)
def test_the_summaries_of_runners(text, passed, skipped):
    assert (output.summaries(text), output.passed(text), output.skipped(text)) == (1, passed, skipped)


def test_a_count_that_varies_alike_at_both_pins_is_no_sign():
    chance = random.Random(0)

    def runs(least):
        return [Run({}, signs={"it retries": chance.randint(least, least + 5)}) for _ in range(8)]

    assert not any(signs.new_at(runs(0), runs(0)) for _ in range(500))
    assert all(signs.new_at(runs(0), runs(6)) for _ in range(500))
