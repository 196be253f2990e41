"""Over any history of bumps, a verdict from a warm cache equals the one from an empty cache."""

import random

import pytest

from tests.support import MAIN, Upstream

HEAD = "cmake_minimum_required(VERSION 3.20)\nproject(app C)\n"
APP = "add_executable(app main.c)\nadd_library(tracked OBJECT main.c)\n"
TRACKED = "target_include_directories(tracked PRIVATE third_party/lib)\n"
FORGETFUL = "app: main.c\n\tcc -Ithird_party/lib main.c -o app\n"
CMAKE = {"build": {"cmake": "."}, "smoke": {"run": "build/app"}}
STYLES = {
    "cmake": ({"CMakeLists.txt": f"{HEAD}include_directories(third_party/lib)\n{APP}"}, CMAKE),
    "-MMD and SYSTEM": (
        {
            "CMakeLists.txt": f"{HEAD}{APP}{TRACKED}target_compile_options(app PRIVATE -MMD)\n"
            "target_include_directories(app SYSTEM PRIVATE third_party/lib)\n"
        },
        CMAKE,
    ),
    "ExternalProject": (
        {
            "Makefile": FORGETFUL,
            "CMakeLists.txt": f"{HEAD}include(ExternalProject)\nExternalProject_Add(made BUILD_IN_SOURCE ON\n"
            'SOURCE_DIR ${CMAKE_SOURCE_DIR} CONFIGURE_COMMAND "" BUILD_COMMAND make INSTALL_COMMAND "")\n',
        },
        CMAKE | {"smoke": {"run": "./app"}},
    ),
    "make, wrongly called incremental": (
        {"Makefile": FORGETFUL},
        {"build": {"run": "make", "incremental": True}},
    ),
    "a script that builds once": (
        {},
        {"build": {"run": "test -e app || cc -Ithird_party/lib main.c -o app", "incremental": True}},
    ),
}
ANSWERS = [42, 42, 42, 41, 42, 40]


@pytest.fixture
def styled(project, tmp_path, monkeypatch):
    def styled(style):
        upstream = Upstream(tmp_path / "upstream")
        for number, answer in enumerate(ANSWERS):
            upstream.release(
                f"v{number}",
                {"lib.h": '#include "deep.h"\n', "deep.h": f"#define ANSWER {answer} // {number}\n"},
            )
        monkeypatch.setenv("CCACHE_DIR", str(tmp_path / "ccache"))
        project.write(STYLES[style][0])
        project.with_library(upstream, "copy", STYLES[style][1], tag="v0")
        return lambda new, **env: project.run("compare", "lib", "v0", f"v{new}", code=None, env=env).code

    return styled


@pytest.mark.parametrize("style", ["-MMD and SYSTEM", "ExternalProject"])
def test_a_build_tool_that_does_not_know_its_headers(styled, style):
    compare = styled(style)
    assert [compare(1), compare(3)] == [0, 1]


@pytest.mark.parametrize("style", STYLES)
def test_any_history(styled, project, tmp_path, style):
    compare, chance, wanted = styled(style), random.Random(style), 42
    for step in range(4):
        if chance.random() < 0.3:
            wanted = chance.choice([42, 42, 41])
            project.commit({"main.c": MAIN.replace("!= 42", f"!= 42 && ANSWER != {wanted}") + "\n" * step})
        new = chance.randrange(1, len(ANSWERS))
        empty = {name: str(tmp_path / f"{name}{step}") for name in ("GPUVENDOR_CACHE_DIR", "CCACHE_DIR")}
        assert compare(new) == compare(new, **empty) == (ANSWERS[new] not in (42, wanted)), (step, new)


def test_a_header_of_the_machine_that_has_changed(project, upstream, tmp_path):
    (tmp_path / "system.h").write_text("")
    project.with_library(
        upstream,
        target={"build": {"run": f"cc -include {tmp_path}/system.h -Ithird_party/lib main.c -o app"}},
    )
    project.run("build")
    (tmp_path / "system.h").write_text("#error\n")
    project.run("build", code=1)


def test_an_edit_that_make_overlooked_in_a_build_that_failed(project, upstream):
    rules = "all: app other.o\napp:\n\tcc -Ithird_party/lib main.c -o app\n"
    project.write({"Makefile": rules, "other.c": ""})
    project.with_library(upstream, target={"build": {"run": "make"}}).run("test")
    project.write({"main.c": "int main(void) { return 1; }\n", "other.c": "#error\n"})
    project.run("build", code=1)
    project.write({"other.c": "\n"})
    project.run("test", code=1)
