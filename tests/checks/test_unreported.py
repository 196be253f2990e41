"""Trouble that no case shows must not pass, and harmless changes in a command's output must not block."""

import shlex
import shutil
import sys

import pytest

from tests.runners import ANSWER, PYTEST, junit
from tests.support import APP

pytestmark = pytest.mark.usefixtures("quick_pytest")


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
        f"{PYTEST} test_known.py test_fixed.py test_other.py; code=$?; ./main; exit $((code | $?))",
        "main ended with exit code 1 at the new pin only",
    ),
    "a result file that the next runner overwrites": (
        f"{PYTEST} test_known.py test_answer.py; {PYTEST} test_other.py",
        "test_answer: it fails at the new pin only",
    ),
    "a program that fails at both pins": (
        "./two; ./two lenient > /dev/null; echo done",
        'it prints "second: mismatch"',
    ),
    "the same beside a runner": (f"./two; {PYTEST} test_known.py", 'it prints "second: mismatch"'),
    "a program that fails once more": (
        "./quiet bad; ./quiet; true",
        "2 times at the new pin and 1 at the old",
    ),
    "a program that always ends well": ("./two lenient", 'it prints "second: FAILED"'),
    "pytest that skips": (f"{PLAIN_PYTEST} test_other.py test_skips.py", "test_skips: newly skipped"),
    "pytest that finds fewer": (f"{PLAIN_PYTEST} test_shapes.py", "test[2]: vanished"),
    "unittest that skips all": (f"{sys.executable} -m unittest test_unit", "1 of 1 cases are skipped"),
}


@pytest.mark.parametrize(("script", "reason"), SCRIPTS.values(), ids=SCRIPTS)
def test_a_script_that_hides_a_regression(project, upstream, script, reason):
    project.write(FILES | {"run.sh": script})
    project.with_library(upstream, target={"build": {"run": BUILD}, "smoke": {"run": "sh run.sh"}})
    assert reason in project.run("bump", "lib", "--json", code=3).json["reason"]
    project.run("bump", "lib", "--to", "v1.1")


@pytest.mark.parametrize(("gate", "code"), [({}, 3), ({"max_skipped": "100%"}, 0)])
def test_a_runner_that_skips_every_test_is_no_evidence(project, upstream, gate, code):
    project.write({"test_gpu.py": f"import pytest\n@pytest.mark.skip('no GPU')\n{ANSWER}"})
    project.with_library(upstream).settings(
        {"app": APP | {"smoke": {"run": f"{PLAIN_PYTEST} && ./app"}}}, gate=gate
    )
    reason = project.run("bump", "lib", "--to", "v1.1", "--json", code=code).json["reason"]
    assert ("1 of 1 cases are skipped" in reason) == bool(code)


def test_a_script_whose_every_test_fails_at_both_pins_is_no_evidence(project, upstream):
    project.write(FILES | {"run.sh": "./quiet bad; echo done"})
    project.with_library(upstream, target={"build": {"run": BUILD}, "smoke": {"run": "sh run.sh"}})
    assert "quiet ended with exit code 1" in project.run("bump", "lib", "--to", "v1.1", code=3).out


@pytest.mark.skipif(not shutil.which("valgrind"), reason="needs Valgrind")
def test_valgrind_that_is_told_to_be_quiet(project, upstream):
    reads = "#include <stdlib.h>\nvolatile int got;\n#define ANSWER (got = ((int*)calloc(1, 4))[{}], 42)\n"
    for tag, index in (("v2.0", 0), ("v2.1", 1)):
        upstream.release(tag, {"lib.h": reads.format(index)})
    project.with_library(upstream, tag="v2.0")
    project.settings({"app": APP | {"smoke": {"run": "valgrind -q ./app"}}}, gate={"time_budget": "0s"})
    assert "Valgrind: Invalid read of size 4" in project.run("bump", "lib", code=3).out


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
    assert "signed-integer-overflow" in project.run("bump", "lib", "--json", code=3).json["reason"]


@pytest.mark.parametrize(
    ("old", "new", "code"),
    [
        ("echo '========= ERROR SUMMARY: 0 errors'", "echo '========= ERROR SUMMARY: 2 errors'", 3),
        ("echo '========= ERROR SUMMARY: 2 errors'", "echo '========= ERROR SUMMARY: 2 errors'", 0),
        ("echo '3 passed in 0.1s'", "echo '4 passed in 0.2s'", 0),
        ("echo 'SKIP: needs two GPUs'", "echo 'SKIP: needs two GPUs'; echo '# FAIL:  0'", 0),
        ("true", "echo 'Disposition: Failed'", 3),
        (junit(a="pass", b="skip"), f"echo '1 passed, 1 skipped in 0.1s'; {junit(a='pass', b='skip')}", 0),
    ],
)
def test_what_a_passing_command_prints(compare, old, new, code):
    assert ("undecided" in compare(old, new, code).values()) == bool(code)


def test_a_chosen_module_is_judged_by_its_cases_and_not_by_the_others(project, upstream):
    files = {
        "test_loads.py": f"assert not {IS_BAD}\ndef test_one(): pass\n",
        "test_reads.py": f"def test_two(): {IS_BAD}\n",
    }
    project.write(files)
    project.with_library(upstream, target={"smoke": {"run": f"{PYTEST} --continue-on-collection-errors"}})
    [broken] = project.run("compare", "lib", "v1.0", "v1.2", "--json", code=1).findings("regressed")
    project.run(*shlex.split(broken["reproduce"])[1:], code=1)
    project.run("compare", "lib", "v1.0", "v1.1", "--case", broken["case"])
    project.run("compare", "lib", "v1.0", "v1.2", "--case", "test_reads.test_two")
