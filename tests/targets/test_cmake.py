import json
import shutil

import pytest

from gpuvendor.system import tools
from tests.c_projects import CMAKE, LISTS
from tests.support import BENCH


@pytest.fixture
def cmake_app(project, upstream):
    def make(more="", target=CMAKE, **files):
        project.write({"CMakeLists.txt": LISTS + more, "apart.c": "int main(void) { return 0; }\n", **files})
        return project.with_library(upstream, target=target)

    return make


def objects(home):
    return {path: path.stat().st_mtime_ns for path in home.glob("cache/slots/**/*.dir/*.o")}


def test_ctest_gives_cases_and_the_next_pin_builds_incrementally(cmake_app, own_machine, monkeypatch):
    monkeypatch.setenv("CMAKE_GENERATOR", "Ninja")
    project = cmake_app('set_property(TARGET apart PROPERTY RULE_LAUNCH_COMPILE "sleep 0.5 &&")\n')
    project.run("compare", "lib", "v1.0", "v1.1")
    before = objects(own_machine)
    run = project.run("bump", "lib", "--json", code=1)
    assert run.json["cells"][0]["builds"][0]["new_seconds"] >= 0.5, "a reused object's time still counts"
    assert (run.cases("regressed"), run.cases("passed", "smoke")) == (["answer"], ["apart"])
    assert [path.name for path, time in objects(own_machine).items() if before.get(path) != time] == [
        "main.c.o"
    ]


@pytest.mark.parametrize(
    ("more", "files", "change"),
    [
        (
            "include(CheckIncludeFile)\ncheck_include_file(${CMAKE_SOURCE_DIR}/third_party/lib/bad.h BAD)\n"
            "if(BAD)\ntarget_compile_definitions(apart PRIVATE CODE=1)\nendif()\n",
            {"apart.c": "#ifndef CODE\n#define CODE 0\n#endif\nint main(void) { return CODE; }\n"},
            {"bad.h": ""},
        ),
        (
            "add_custom_command(OUTPUT made.h COMMAND cp ${CMAKE_SOURCE_DIR}/third_party/lib/cost made.h)\n"
            "target_sources(apart PRIVATE made.h)\ntarget_include_directories(apart PRIVATE build)\n",
            {"apart.c": 'int main(void) { return 1.0 !=\n#include "made.h"\n; }\n'},
            {"cost": "2.0\n"},
        ),
        (
            "",
            {
                "apart.c": '#include "lib.h"\n#include <code.h>\nint main(void) { return CODE; }\n',
                "fallback/code.h": "#define CODE 0\n",
            },
            {"code.h": "#define CODE 1\n"},
        ),
    ],
    ids=["a configure check", "a custom command", "a header that shadows another"],
)
def test_what_ninja_does_not_track_is_done_again(cmake_app, upstream, more, files, change):
    upstream.git("checkout", "-q", "v1.1")
    upstream.release("v2.0", change)
    project = cmake_app(more, **files)
    project.run("compare", "lib", "v1.0", "v1.1")
    assert project.run("bump", "lib", "--json", code=1).cases("regressed") == ["apart"]


def test_a_build_that_reads_another_copy_of_the_headers_is_no_evidence(cmake_app):
    shadowed = "target_include_directories(app BEFORE PRIVATE system)\n"
    project = cmake_app(shadowed, **{"system/lib.h": "#define ANSWER 42\n"})
    for _ in ("built", "reused"):
        run = project.run("bump", "lib", "--json", code=3)
        assert run.json["reason"].startswith("no target was built against lib; nothing that was compiled")


def test_a_release_that_moves_its_headers_out_of_the_include_path(cmake_app, upstream):
    upstream.release("v2.0", {"lib.h": None, "include/lib.h": "#define ANSWER 0\n"})
    project = cmake_app(**{"fallback/lib.h": "#define ANSWER 42\n"})
    assert "nor the tests use lib v2.0" in project.run("bump", "lib", "--json", code=3).json["reason"]


@pytest.mark.parametrize(
    "copying",
    [
        "file(COPY third_party/lib/lib.h DESTINATION copied)\n",
        "add_custom_target(get COMMAND install -D ${CMAKE_SOURCE_DIR}/third_party/lib/lib.h copied/lib.h)\n"
        "add_dependencies(app get)\n",
        "add_custom_target(get COMMAND install -D ../third_party/lib/lib.h copied/lib.h)\n"
        "add_dependencies(app get)\n",
    ],
)
def test_headers_that_the_build_copies_count_as_read(cmake_app, copying):
    project = cmake_app(
        copying + "target_include_directories(app BEFORE PRIVATE ${CMAKE_BINARY_DIR}/copied)\n"
    )
    project.run("compare", "lib", "v1.0", "v1.1")
    project.run("compare", "lib", "v1.0", "v1.2", code=1)


def test_a_header_that_a_custom_target_derives_from_the_dependency(cmake_app):
    derive = (
        "add_custom_target(derive COMMAND sed s/ANSWER/DERIVED/ ../third_party/lib/lib.h > derived.h)\n"
        "add_dependencies(apart derive)\ninclude_directories(${CMAKE_BINARY_DIR})\n"
    )
    project = cmake_app(
        derive, **{"apart.c": '#include "derived.h"\nint main(void) { return DERIVED != 42; }'}
    )
    project.run("compare", "lib", "v1.0", "v1.1")
    assert project.run("bump", "lib", "--json", code=1).cases("regressed") == ["answer", "apart"]


def test_make_keeps_the_objects_that_the_move_does_not_reach(cmake_app, own_machine):
    project = cmake_app()
    project.run("compare", "lib", "v1.0", "v1.1")
    before = objects(own_machine)
    project.run("bump", "lib", code=1)
    rebuilt = [path.name for path, time in objects(own_machine).items() if before.get(path) != time]
    assert rebuilt == ["main.c.o"]


def test_the_build_type_the_generator_and_cmake_are_the_users(cmake_app, tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/cmake").write_text(f'#!/bin/sh\nMINE=1 exec {tools.CMAKE} "$@"\n')
    (tmp_path / "bin/cmake").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    ours = 'CMAKE_BUILD_TYPE OR CMAKE_GENERATOR MATCHES Ninja OR NOT "$ENV{MINE}"'
    check = f"if({ours})\nmessage(FATAL_ERROR x)\nendif()\n"
    asserting = '#include <assert.h>\n#include "lib.h"\nint main(void) { assert(ANSWER == 42); }\n'
    project = cmake_app(check, **{"apart.c": asserting})
    assert project.run("bump", "lib", "--json", code=1).cases("regressed") == ["answer", "apart"]


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
@pytest.mark.parametrize(("cell", "built"), [({}, "sm_100"), ({"arch": ["sm_80"]}, "sm_80")])
def test_only_a_cells_arch_replaces_the_projects(project, upstream, cell, built):
    lists = "cmake_minimum_required(VERSION 3.20)\nset(CMAKE_CUDA_ARCHITECTURES 100)\n"
    lists += "project(k CUDA)\ninclude_directories(third_party/lib)\nadd_library(k OBJECT k.cu)\n"
    project.write(
        {"CMakeLists.txt": lists, "k.cu": '#include "lib.h"\n__global__ void k(int* x) { *x = ANSWER; }\n'}
    )
    project.with_library(upstream)
    project.settings(
        {"k": {"uses": ["lib"], "build": {"cmake": "."}}}, matrix={"gpu": {"backend": "cuda"} | cell}
    )
    [cell] = project.run("bump", "lib", "--to", "v1.1", "--json").json["cells"]
    assert [kernel["arch"] for kernel in cell["builds"][0]["kernels"]] == [built]
    assert cell["toolchain"]["arch"] == built


@pytest.mark.parametrize(
    ("options", "codes"), [({}, ["not-optimised"]), ({"CMAKE_BUILD_TYPE": "Release"}, [])]
)
def test_a_perf_gate_says_when_nothing_was_optimised(cmake_app, options, codes):
    project = cmake_app(target={"build": {"cmake": ".", "options": options}, "perf": {"run": BENCH}})
    run = project.run("bump", "lib", "--to", "v1.1", "--json", code=None)
    assert [finding["code"] for finding in run.findings("warning", "perf")] == codes


def test_a_preset_and_options(cmake_app):
    presets = {"version": 3, "configurePresets": [{"name": "ci", "cacheVariables": {"FROM_PRESET": "ON"}}]}
    check = 'if(NOT FROM_PRESET OR NOT MINE STREQUAL "a b")\nmessage(FATAL_ERROR unset)\nendif()\n'
    target = {
        "build": {"cmake": ".", "preset": "ci", "options": {"MINE": "a b"}},
        "smoke": {"run": "$GPUVENDOR_BUILD_DIR/app"},
    }
    cmake_app(check, target, **{"CMakePresets.json": json.dumps(presets)}).run("test")


@pytest.mark.skipif(not (shutil.which("nvcc") and shutil.which("ccache")), reason="needs nvcc and ccache")
def test_ccache_sees_an_edit_that_only_one_architecture_compiles(project, upstream, tmp_path, monkeypatch):
    monkeypatch.setenv("CCACHE_DIR", str(tmp_path / "ccache"))
    monkeypatch.setenv("CMAKE_CUDA_COMPILER_LAUNCHER", "ccache")
    for tag, value in (("v2.0", 1), ("v2.1", 2)):
        upstream.release(
            tag, {"lib.h": f"#if __CUDA_ARCH__ == 900\n#define V {value}\n#else\n#define V 0\n#endif\n"}
        )
    lists = (
        "cmake_minimum_required(VERSION 3.20)\nproject(k "
        "CUDA)\ninclude_directories(third_party/lib)\nadd_library(k OBJECT k.cu)\n"
    )
    project.write(
        {"CMakeLists.txt": lists, "k.cu": '#include "lib.h"\n__global__ void k(int* x) { *x = V; }\n'}
    )
    project.with_library(upstream, tag="v2.0")
    project.settings(
        {"k": {"uses": ["lib"], "build": {"cmake": "."}}},
        matrix={"gpu": {"backend": "cuda", "arch": ["sm_80", "sm_90"]}},
    )
    [build] = project.run("bump", "lib", "--json").json["cells"][0]["builds"]
    assert {kernel["arch"]: kernel["identical"] for kernel in build["kernels"]} == {
        "sm_80": True,
        "sm_90": False,
    }
    assert any((tmp_path / "ccache").rglob("*R"))


BESIDE_THE_SOURCE = """\
#include <stdio.h>
#include <string.h>
int main(void) {
  char path[4096] = __FILE__;
  strcpy(strrchr(path, '/'), "/third_party/lib/table.txt");
  return fgetc(fopen(path, "r")) != '7';
}
"""


@pytest.mark.skipif(not shutil.which("ccache"), reason="needs ccache")
def test_ccache_does_not_lead_a_test_to_the_other_pin_s_files(project, upstream, tmp_path, monkeypatch):
    monkeypatch.setenv("CCACHE_DIR", str(tmp_path / "ccache"))
    monkeypatch.setenv("CCACHE_BASEDIR", "/")
    monkeypatch.setenv("CMAKE_C_COMPILER_LAUNCHER", "ccache")
    upstream.release("v2.0", {"table.txt": "7"})
    upstream.release("v2.1", {"table.txt": "8"})
    lists = "cmake_minimum_required(VERSION 3.20)\nproject(app C)\nadd_executable(app main.c)\n"
    target = {"build": {"cmake": "."}, "smoke": {"run": "$GPUVENDOR_BUILD_DIR/app"}}
    project.with_library(upstream, target=target, tag="v2.0")
    project.commit({"CMakeLists.txt": lists, "main.c": BESIDE_THE_SOURCE})
    project.run("test")  # which fills the compiler's cache
    project.run("bump", "lib", code=1)


def test_a_check_that_compiles_shares_no_ccache_hit_with_the_other_pin(project, upstream, tmp_path):
    project.with_library(
        upstream, target={"smoke": {"run": f"./app && echo $CCACHE_NAMESPACE >> {tmp_path}/seen"}}
    )
    project.run("compare", "lib", "v1.0", "v1.1")
    assert len(set((tmp_path / "seen").read_text().split())) == 2


def test_a_check_that_reads_what_the_other_trial_built(project, upstream, tmp_path):
    smoke = (
        f"./app; [ -e {tmp_path}/first ] || ln -s $PWD {tmp_path}/first; grep -q 42 {tmp_path}/first/made.dat"
    )
    build = "cc -Ithird_party/lib main.c -o app && sed s/ANSWER// third_party/lib/lib.h > made.dat"
    project.with_library(upstream, target={"build": {"run": build}, "smoke": {"run": smoke}})
    run = project.run("compare", "lib", "v1.0", "v1.2", "--json", code=3)
    assert "shared-file" in [finding["code"] for finding in run.findings("undecided")]


def test_a_program_that_the_build_copies_still_finds_its_library(cmake_app):
    more = """
        add_library(part SHARED apart.c)
        target_link_libraries(app -Wl,--no-as-needed part)
        add_custom_command(TARGET app POST_BUILD COMMAND cp app ${CMAKE_SOURCE_DIR}/copied)
    """
    cmake_app(more, CMAKE | {"smoke": {"run": "./copied"}}).run("test")


def test_committed_files_in_the_build_folder_outlast_a_bump(cmake_app):
    target = CMAKE | {"smoke": {"run": "sh build/check.sh"}}
    project = cmake_app(target=target, **{"build/check.sh": "build/app\n"})
    project.run("bump", "lib", "--to", "v1.1", "--commit")
    project.run("bump", "lib", "--to", "v1.2", code=1)


def test_a_chosen_test_runs_after_those_that_it_depends_on(cmake_app):
    more = """
        enable_testing()
        add_test(NAME writes COMMAND sh -c "./app && touch written || true")
        add_test(NAME reads COMMAND rm written)
        set_tests_properties(reads PROPERTIES DEPENDS writes)
    """
    project = cmake_app(more, CMAKE | {"smoke": {"ctest": True}})
    assert project.run("compare", "lib", "v1.0", "v1.2", "--case", "reads", "--json", code=1).cases(
        "regressed"
    ) == ["reads"]
