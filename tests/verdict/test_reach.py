"""Rule 3: use is reachability."""

from gpuvendor.verdict.graph import Edit, Form, PinFile
from tests.verdict.trials import BUILDS_APP, graph, judged, outcome, pinned, side, step, table

OWN_APP = step("cc", "main.c", "app")
COPY = {"files": {"out/lib.h": {"copy_of": pinned("lib.h")}}}


@table(
    {
        "compiled": ([step("cc", "main.c lib/lib.h", "app")], "safe"),
        "through an object and an archive": (
            [
                step("cc", "lib/lib.c", "lib.o"),
                step("ar", "lib.o", "liba.a"),
                step("ld", "main.c liba.a", "app"),
            ],
            "safe",
        ),
        "through a pipe and a generated header": (
            [step("m4", "lib/lib.h", "pipe:1"), step("cat", "pipe:1", "made.h"), step("cc", "made.h", "app")],
            "safe",
        ),
        "as a makefile": ([step("make", "lib/rules.mk"), step("cc", "main.c", "app", parent=0)], "safe"),
        "only summed": ([step("sha256sum", "lib/lib.h", "sums.txt"), OWN_APP], "no-target"),
        "only counted": ([step("wc", "lib/lib.h"), OWN_APP], "no-target"),
        "only copied": ([step("cp", "lib/lib.h", "out/lib.h"), OWN_APP], "no-target"),
        "compiled into what no test runs": (
            [step("cc", "lib/lib.h", "example"), OWN_APP],
            "safe (build only)",
        ),
        "beside a build tool that has read it": (
            [
                step("make", "lib/lib.h"),
                step("cc", "lib/lib.h", "x.o", parent=0),
                step("cc", "", "app", parent=0),
            ],
            "safe (build only)",
        ),
    }
)
def test_a_pin_that_is(case):
    steps, expected = case
    trial = side(build=graph(*steps))
    assert outcome(trial, trial) == expected


@table(
    {
        "that the trial made": ([step("tar", "/lib.tar", "out/lib.h")], "safe"),
        "that the project has": ([], "no-target"),
    }
)
def test_an_exact_copy(case):
    steps, expected = case
    trial = side(build=graph(*steps, step("cc", "out/lib.h", "app"), **COPY))
    assert outcome(trial, trial) == expected


@table(
    {
        "reads the pin itself": (graph(), graph(step("python", "lib/lib.py")), "safe"),
        "compiles it": (graph(), graph(step("cc", "lib/lib.h", "jit")), "safe"),
        "runs nothing of the build": (BUILDS_APP, graph(step("true")), "build-not-tested"),
        "runs a program from elsewhere": (BUILDS_APP, graph(step("old", "/old")), "build-not-tested"),
        "was not seen": (BUILDS_APP, graph(blind="it may not"), "tracer-blind"),
    }
)
def test_a_check_that(case):
    build, check, expected = case
    assert outcome(side(build=build, check=check), side(build=build, check=check)) == expected


def test_a_new_pin_that_is_not_used_where_the_old_was():
    assert outcome(side(), side(build=graph(OWN_APP))) == "new-pin-not-used"


def test_the_tests_of_a_target_that_does_not_use_the_pin_count_for_nothing():
    builds = side(check=None)
    assert outcome(builds, builds, other=side(build=graph(OWN_APP))) == "safe (build only)"


def test_only_the_files_that_reach_something_count_as_read():
    steps = step("cp", "lib/lib.h lib/more.h", "out/lib.h out/more.h"), step("cc", "out/lib.h", "app")
    trial = side(build=graph(*steps, **COPY), pin={"changed": dict.fromkeys(("lib.h", "more.h"), Form.DATA)})
    assert judged(trial, trial).changes[0].files_read == ("lib.h",)


def edited(**digests):
    edits = tuple(Edit(PinFile("lib", f"{name}.h"), digest) for name, digest in digests.items())
    changed = dict.fromkeys(("lib.h", "more.h", "unread.h"), Form.DATA)
    build = graph(step("cc", "lib/lib.h lib/more.h lib/same.h", "app"), edits=edits)
    return side(build=build, pin={"changed": changed})


@table(
    {
        "reset to the old pin": ({}, {"lib": "old"}, "pin-edited"),
        "all replaced alike": ({"lib": "x", "more": "y"}, {"lib": "x", "more": "y"}, "pin-edited"),
        "patched at both pins": ({"lib": "x"}, {"lib": "y"}, "safe"),
        "one regenerated alike": ({"more": "x"}, {"more": "x"}, "safe"),
        "one that the release left alone": ({}, {"same": "x"}, "safe"),
        "one that nothing reads": ({}, {"unread": "x"}, "safe"),
    }
)
def test_pinned_files_that_the_build_rewrites(case):
    old, new, expected = case
    assert outcome(edited(**old), edited(**new)) == expected


def test_a_download_that_never_had_the_pins_content():
    other = graph(
        step("cc", "main.c lib/same.h", "app"), edits=(Edit(PinFile("lib", "lib.h"), "", was_pinned=False),)
    )
    assert outcome(side(), side(build=other)) == "other-download"
