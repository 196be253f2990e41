"""Each run of a check must run its tests, though Make skips those whose targets an earlier run has left."""

import pytest

from tests.support import APP, BENCH

pytestmark = pytest.mark.slow

MAKE = {"smoke": {"run": "make done"}}
COMPILE = "cc -Ithird_party/lib main.c -o test"
# Each hides the test's exit code, which only runs that repeat it can confirm.
RECIPES = {
    "a log": "done:\n\t./app | tee $@\n",
    "a stamp": "done:\n\t./app || echo FAILED\n\ttouch $@\n",
    "a folder": "done:\n\t./app || echo FAILED\n\tmkdir $@\n",
    "a committed file": "done: results.txt\nresults.txt: app\n\t./app | tee $@\n",
    "the program": f"done: test\ntest:\n\t{COMPILE}\n\t./test | cat\n",
    "one test of two": "done: one\n\tcat third_party/lib/LICENSE\none:\n\t./app || echo FAILED; touch $@\n",
    "a script that reads the pin": "done:\n\tgrep -q 41 third_party/lib/lib.h && echo FAILED; touch $@\n",
}


def with_makefile(project, upstream, makefile, **gates):
    project.write({"Makefile": makefile, "results.txt": "\n"})
    return project.with_library(upstream, target=gates or MAKE)


@pytest.mark.parametrize("target", RECIPES)
def test_a_finished_target_does_not_hide_a_failure(project, upstream, target):
    with_makefile(project, upstream, RECIPES[target])
    run = project.run("bump", "lib", "--dry-run", "--json", code=3)
    assert {found["code"] for found in run.findings("undecided")} <= {"program-fails", "failure-printed"}


def test_each_run_that_is_counted_ran_the_tests(project, upstream, tmp_path):
    log = tmp_path / "runs"
    with_makefile(project, upstream, f"done:\n\t./app && echo ran >> {log} && touch $@\n")
    project.settings({"app": APP | MAKE}, gate={"repeat_budget": "10m"})
    project.run("bump", "lib", "--to", "v1.1", "--dry-run")
    assert len(log.read_text().split()) == 1 + 8


def test_what_a_check_compiles_is_kept_for_its_repeats(project, upstream, tmp_path):
    log = tmp_path / "compiles"
    makefile = f"done: test\n\t./test\ntest:\n\t{COMPILE}\n\techo compiled >> {log}\n"
    with_makefile(project, upstream, makefile)
    project.settings({"app": APP | MAKE}, gate={"repeat_budget": "10m"})
    project.run("bump", "lib", "--to", "v1.1", "--dry-run")
    assert len(log.read_text().split()) == 2


def test_each_round_of_a_benchmark_is_measured_anew(project, upstream, tmp_path):
    measured, rounds = tmp_path / "measured", tmp_path / "rounds"
    project.write({"bench.sh": f"{BENCH}echo ran >> {measured}\n"})
    perf = {"run": f'make times.json && cp times.json "$GPUVENDOR_RESULT" && echo ran >> {rounds}'}
    with_makefile(project, upstream, "times.json:\n\tGPUVENDOR_RESULT=$@ sh bench.sh\n", perf=perf)
    project.run("bump", "lib", "--to", "v1.1", "--dry-run")
    assert len(measured.read_text().split()) == len(rounds.read_text().split()) - 2  # one is void at each pin
