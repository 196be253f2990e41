"""Rule 7: nothing that worked disappears in silence."""

from gpuvendor.config.settings import Gate
from gpuvendor.verdict.results import Artifacts, Result, Tally
from tests.verdict.trials import command, graph, outcome, side, step, table

APP = step("cc", "main.c lib/lib.h", "app")
FAST = step("cc", "fast.c lib/lib.h", "fast.o"), step("ld", "fast.o", "libfast.so")


@table(
    {
        "a backend is no longer compiled": (FAST, [], "source-not-compiled"),
        "it is no longer linked": (FAST, FAST[:1], "source-not-linked"),
        "its compiler fails": (FAST, [step("cc", "fast.c", code=1)], "step-fails"),
        "a configure check fails": ([step("cc", "check.c")], [step("cc", "check.c", code=1)], "step-fails"),
        "one fails at both pins": ([step("cc", "check.c", code=1)], [step("cc", "check.c", code=1)], "safe"),
        "upstream probes for a library": ([], [step("cc", "lib/probe.c", code=1)], "safe"),
        "upstream drops a source": ([step("cc", "lib/old.c", "old.o")], [], "safe"),
        "a source is added": ([], FAST, "safe"),
    }
)
def test_a_build_that_ends_well_though(case):
    old, new, expected = case
    assert outcome(side(build=graph(APP, *old)), side(build=graph(APP, *new))) == expected


def test_a_source_that_the_user_removed_or_ignores():
    old = side(build=graph(APP, *FAST))
    assert outcome(old, side(edited=("fast.c",))) == "safe"
    assert outcome(old, side(), Gate(ignore={"fast.*": "not built"})) == "safe"


@table(
    {
        "the project's function is gone": ({"defined": {"fast": True}}, {}, "symbol-lost"),
        "upstream's function is gone": ({"defined": {"old": False}}, {}, "safe"),
        "upstream now names it too": ({"defined": {"run": True}}, {"defined": {"run": False}}, "safe"),
        "a plug-in needs one more": (
            {"unresolved": {"host": "a.so"}},
            {"unresolved": {"host": "a.so", "more": "a.so"}},
            "symbol-unresolved",
        ),
    }
)
def test_symbols(case):
    old, new, expected = case
    assert outcome(side(artifacts=Artifacts(**old)), side(artifacts=Artifacts(**new))) == expected


UPSTREAMS = Result("passed", owner="lib")


@table(
    {
        "the project's vanishes": ({"b": "passed"}, {}, "vanished"),
        "the project's is skipped": ({"b": "passed"}, {"b": "skipped"}, "newly-skipped"),
        "a new one is skipped": ({}, {"b": "skipped"}, "safe"),
        "a new one fails": ({}, {"b": "failed"}, "fails-without-baseline"),
        "upstream renames its own": ({"b": UPSTREAMS}, {"c": UPSTREAMS}, "safe"),
        "upstream's own fails": ({"b": UPSTREAMS}, {"b": Result("failed", owner="lib")}, "fails"),
    }
)
def test_a_case(case):
    old, new, expected = case
    assert outcome(side(command({"a": "passed"} | old)), side(command({"a": "passed"} | new))) == expected


@table({"vanishes": ({}, "vanished"), "is skipped": ({"A.b": Result("skipped")}, "newly-skipped")})
def test_a_case_inside_a_program_that_is_one_case(case):
    inner, expected = case
    passed = {"A.a": Result("passed")}
    old = command({"t": "passed"}, inner=passed | {"A.b": Result("passed")})
    assert outcome(side(old), side(command({"t": "passed"}, inner=passed | inner))) == expected


def test_a_runner_that_only_counts():
    assert outcome(side(command(tally=Tally(3))), side(command(tally=Tally(2)))) == "fewer-tests"
    assert outcome(side(command(tally=Tally(3))), side(command(tally=Tally(4)))) == "safe"


def test_a_script_that_runs_fewer_of_the_projects_programs():
    twice = graph(step("sh"), step("app", "app", parent=0), step("app", "app", parent=0))
    assert outcome(side(check=twice), side()) == "fewer-tests"
    assert outcome(side(), side(check=twice)) == "safe"
