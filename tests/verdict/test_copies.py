"""Rule 4: another copy matters only in the pin's place."""

from gpuvendor.verdict.graph import Form, Leftover, Origin, PinFile, Role
from tests.verdict.trials import graph, outcome, pinned, side, step, table

EXAMPLE = step("cc", "lib/include/lib.h", "example")


def header(name, *namesakes, **more):
    return {"role": Role.INCLUDED, "name": name, "namesakes": pinned(*namesakes), **more}


IN_USE = {"lib/include/lib.h": header("lib.h")}
INSTALLED = header("lib.h", "include/lib.h")


@table(
    {
        "has the pin's name": ("/usr/lib.h", INSTALLED, "other-copy"),
        "is another header of the part in use": (
            "/usr/more.h",
            header("more.h", "include/more.h"),
            "other-copy",
        ),
        "has the pin's content": (
            "/usr/lib.h",
            INSTALLED | {"copy_of": pinned("include/lib.h")},
            "safe (build only)",
        ),
        "is the project's own": ("compat/lib.h", INSTALLED, "safe (build only)"),
        "is included by another name": ("/usr/linux/lib.h", header("linux/lib.h"), "safe (build only)"),
        "is of a part that is not in use": (
            "/usr/gtest/gtest.h",
            header("gtest/gtest.h", "googletest/include/gtest/gtest.h"),
            "safe (build only)",
        ),
        "only the toolkit includes": ("/cuda/lib.h", INSTALLED | {"is_nested": True}, "safe (build only)"),
    }
)
def test_a_header_of_the_tested_program_that(case):
    path, facts, expected = case
    trial = side(build=graph(EXAMPLE, step("cc", f"main.c {path}", "app"), files=IN_USE | {path: facts}))
    assert outcome(trial, trial) == expected


@table(
    {
        "wraps the pin's": ([step("cc", "/usr/lib.h lib/include/lib.h", "app")], "safe"),
        "reaches nothing": ([step("grep", "/usr/lib.h"), step("cc", "lib/include/lib.h", "app")], "safe"),
        "was made from the pin": (
            [EXAMPLE, step("sed", "lib/include/lib.h.in", "/usr/lib.h"), step("cc", "/usr/lib.h", "app")],
            "safe",
        ),
        "was made from the project's": (
            [EXAMPLE, step("sed", "lib.h.in", "/usr/lib.h"), step("cc", "/usr/lib.h", "app")],
            "safe (build only)",
        ),
        "was unpacked": (
            [EXAMPLE, step("tar", "", "/usr/lib.h"), step("cc", "/usr/lib.h", "app")],
            "other-copy",
        ),
        "stands beside nothing but the pin's build script": (
            [step("cmake", "lib/CMakeLists.txt", "made.h"), step("cc", "made.h /usr/lib.h", "app")],
            "other-copy",
        ),
    }
)
def test_an_outside_header_of_the_pins_name_that(case):
    steps, expected = case
    trial = side(build=graph(*steps, files=IN_USE | {"/usr/lib.h": INSTALLED}))
    assert outcome(trial, trial) == expected


@table(
    {
        "names the pin": (True, {}, "other-copy"),
        "does not": (False, {}, "other-copy"),
        "has it from another pin": (False, {"pinned": (PinFile("lib-v0", "lib.h"),)}, "safe (build only)"),
    }
)
def test_the_pin_is_read_by_one_target_and_a_copy_by_another_that(case):
    is_named, facts, expected = case
    compiles = side(build=graph(EXAMPLE, files=IN_USE), check=None)
    build = graph(step("cc", "/usr/lib.h", "app"), files={"/usr/lib.h": INSTALLED | facts})
    assert outcome(compiles, compiles, tests=side(build=build, pin={"is_named": is_named})) == expected


def test_a_standard_header_is_no_copy_of_one_that_the_pin_keeps_in_a_namespace():
    steps = step("cmake", "lib/CMakeLists.txt", "made.h"), step("cc", "made.h /usr/limits", "app")
    trial = side(build=graph(*steps, files={"/usr/limits": header("limits", "include/cuda/std/limits")}))
    assert outcome(trial, trial) == "safe"


@table(
    {
        "is not in use": ("lib/include/lib.h", "safe"),
        "is in use": ("lib/contrib/more.h", "other-copy"),
    }
)
def test_a_header_that_has_a_namesake_in_a_folder_that(case):
    read, expected = case
    steps = step("cat", read, "made.h"), step("cc", "made.h /usr/stdio.h", "app")
    files = {"/usr/stdio.h": header("stdio.h", "contrib/include/stdio.h")}
    trial = side(build=graph(*steps, files=files))
    assert outcome(trial, trial) == expected


@table(
    {
        "whose sources changed": ("src/lib.c", "", "other-copy"),
        "whose sources changed and were compiled": ("src/lib.c", "lib/src/lib.c", "safe"),
        "where only another folder's changed": ("tests/one.c", "", "safe"),
    }
)
def test_an_outside_library_with_the_pins_functions(case):
    changed, compiled, expected = case
    steps = step("cc", f"lib/lib.h /usr/libz.a {compiled}", "app")
    build = graph(steps, files={"/usr/libz.a": {"implements": pinned("src")}})
    trial = side(build=build, pin={"changed": {changed: Form.SOURCE}})
    assert outcome(trial, trial) == expected


LIBRARY = {"role": Role.LINKED, "name": "libdnn", "namesakes": pinned("lib/libdnn.so")}
WORKING = {"origin": Origin.WORKING_TREE}


@table(
    {
        "a library named like the pin's": ("/usr/libdnn.so", LIBRARY, "other-copy"),
        "the same library elsewhere": (
            "/usr/libdnn.so",
            LIBRARY | {"copy_of": pinned("lib/libdnn.so")},
            "safe",
        ),
        "an installed copy of the project's library": ("/usr/libown.so", {}, "other-build"),
        "the system's program of an example's name": ("/bin/sort", {"is_system": True}, "safe"),
        "a file of the working tree that differs": (
            "/me/a.txt",
            WORKING | {"is_unlike_copy": True},
            "working-tree",
        ),
        "one that does not": ("/me/a.txt", WORKING, "safe"),
        "a module of the working tree": ("/me/a.py", WORKING | {"role": Role.IMPORTED}, "working-tree"),
        "the other pin's result": ("/tmp/a", {"leftover": Leftover()}, "shared-file"),
        "a tool's database": ("/tmp/a", {"leftover": Leftover(is_database=True)}, "safe"),
        "the other pin's download": ("/tmp/a", {"leftover": Leftover(is_download=True)}, "safe"),
        "code from a process on the network": (
            "/tmp/a",
            {"leftover": Leftover(is_code=True, is_download=True)},
            "shared-file",
        ),
    }
)
def test_a_test_that_reads(case):
    path, facts, expected = case
    build = graph(step("cc", "lib/lib.h", "app libown.so sort"))
    trial = side(build=build, check=graph(step("app", f"app {path}"), files={path: facts}))
    assert outcome(trial, trial) == expected
