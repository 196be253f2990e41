"""The `compile` targets that `init` writes, for projects whose full build would take too long."""

import json
import shutil

import pytest

from gpuvendor.adopt import init, samples
from gpuvendor.config import project as projects
from gpuvendor.system import process
from tests.support import Upstream

HEADER = "#include <tiles/core.h>\n"


@pytest.fixture
def tiles(tmp_path):
    made = Upstream(tmp_path / "tiles")
    made.release("v1.0", {"include/tiles/core.h": "constexpr int rows = 8;\n"})
    made.release("v1.1", {"include/tiles/core.h": "constexpr int rows = 16;\n"})
    made.release("v2.0", {"include/tiles/core.h": "constexpr auto rows = [] { return 8; }();\n"})  # C++17
    return made


@pytest.fixture
def large(project, tiles):
    """Its full build cannot run here."""
    cmake = "project(a CXX)\nset(CMAKE_CXX_STANDARD 14)\nenable_testing()\nfind_package(Absent REQUIRED)\n"
    project.write(
        {
            "CMakeLists.txt": f"{cmake}FetchContent_Declare(tiles GIT_REPOSITORY {tiles.url} GIT_TAG v1.0)\n",
            "include/own/shape.h": HEADER,
            "src/direct.cpp": HEADER,
            "src/through.cpp": "#include <own/shape.h>\n",
            "src/other.cpp": "#include <vector>\n",
            "src/needs.cpp": HEADER + "#include <absent.h>\n",
            "src/optional.cpp": f"#ifdef WITH_TILES\n{HEADER}#endif\n",
        }
    )
    return project


def target(project):
    return projects.load(project.root).settings.targets["tiles"]


def test_from_init_to_both_verdicts_with_no_edit(large):
    said = large.run("init").out
    assert "compiles only 2 of 4 sources that include it, so `safe` says nothing of the other 2" in said
    assert "src/needs.cpp: fatal error: absent.h" in said
    assert "src/optional.cpp: with these flags it does not include" in said
    build = target(large).build
    assert (build.compile, build.include) == (("src/direct.cpp", "src/through.cpp"), ("include",))
    full = projects.load(large.root).settings.targets["main"]
    assert (full.uses, full.build.cmake) == ((), ".")
    large.run("bump", "tiles", "--require", "build", code=1)
    first = large.run("bump", "tiles", "--to", "v1.1", "--require", "build").out.splitlines()[0]
    assert first.startswith("safe (build only)") and "only 2 of the 4 sources that include tiles" in first


def test_two_dependencies_of_the_same_sources_share_a_target(project, tiles, upstream, monkeypatch):
    declare = "FetchContent_Declare({} GIT_REPOSITORY {} GIT_TAG v1.0)\n".format
    cmake = "project(a)\n" + declare("tiles", tiles.url) + declare("lib", upstream.url)
    project.write({"CMakeLists.txt": cmake, "a.cc": f"{HEADER}#include <lib.h>\n"})
    monkeypatch.chdir(project.root)
    init.run()
    targets = projects.load(project.root).settings.targets
    assert {name: each.uses for name, each in targets.items()} == {"tiles": ("lib", "tiles"), "main": ()}


def test_flags_come_from_compile_commands(large, monkeypatch):
    command = "g++ -D WITH_TILES -std=gnu++20 -O3 -Werror -I../include -I/elsewhere -c ../src/optional.cpp"
    entry = {"directory": str(large.root / "out"), "file": "../src/optional.cpp", "command": command}
    large.write({".gitignore": "out/\n", "out/compile_commands.json": "\ufeff" + json.dumps([entry])})
    monkeypatch.chdir(large.root)
    init.run()
    build = target(large).build
    assert (build.compile, build.flags) == (("src/optional.cpp",), ("-DWITH_TILES", "-std=gnu++20"))


def test_nothing_is_kept_that_there_was_no_time_to_try(large, monkeypatch):
    monkeypatch.chdir(large.root)
    monkeypatch.setattr(samples, "SECONDS", 0)
    assert "did not try 4," in init.run().adopted[0].notes[0]
    assert projects.load(large.root).settings.targets["main"].uses == ("tiles",)


def test_a_dependency_that_the_build_patches_is_left_to_the_full_build(large, monkeypatch):
    large.write(
        {"CMakeLists.txt": large.read("CMakeLists.txt").replace("v1.0", "v1.0 PATCH_COMMAND sh fix.sh")}
    )
    monkeypatch.chdir(large.root)
    assert "the build patches it" in init.run().adopted[0].notes[0]
    assert {name: each.uses for name, each in projects.load(large.root).settings.targets.items()} == {
        "main": ("tiles",)
    }


def test_of_two_submodules_that_are_not_checked_out_only_the_included_one_is_fetched(
    project, tiles, tmp_path
):
    modules = {"ext/tiles": tiles.url, "ext/secret": (tmp_path / "nowhere").as_uri()}
    entries = "".join(f'[submodule "{path}"]\npath = {path}\nurl = {url}\n' for path, url in modules.items())
    project.write({".gitmodules": entries, "a.cc": HEADER, "Makefile": "all: ext/tiles ext/secret\n"})
    for path in modules:
        project.git("update-index", "--add", "--cacheinfo", f"160000,{tiles.pin('v1.0')['commit']},{path}")
    project.run("init")
    assert target(project).build.include == ("ext/tiles/include",)
    project.run("bump", "tiles", "--require", "build")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not installed")
def test_the_source_that_uses_most_is_kept_though_it_missed_its_turn(project, tiles, monkeypatch):
    tiles.release("v3.0", {"include/tiles/mma.h": "template <int n> __device__ int mma() { return n; }\n"})
    tiles.release("v3.1", {"include/tiles/mma.h": "template <class T> __device__ int mma() { return 0; }\n"})
    kernel = "#include <tiles/mma.h>\n__global__ void k(int* x) { *x = mma<rows>(); }\n"
    declare = f"FetchContent_Declare(tiles GIT_REPOSITORY {tiles.url} GIT_TAG v3.0)\n"
    project.write({"deps.cmake": declare, "api.cpp": HEADER, "kernel.cu": HEADER + kernel})
    monkeypatch.chdir(project.root)
    monkeypatch.setattr(samples, "KEPT", 1)  # with one job, the second source then misses its turn
    monkeypatch.setattr(process, "cores", lambda: 1)
    init.run()
    build = target(project).build
    assert (build.compile, build.flags) == (("api.cpp", "kernel.cu"), ("--fdevice-syntax-only",))
    project.run("bump", "tiles", "--require", "build", code=1)
    tiles.release("v3.2", {"include/tiles/mma.h": "template <int n> __device__ int mma() { return +n; }\n"})
    project.run("bump", "tiles", "--require", "build")
