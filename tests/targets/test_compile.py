"""`build: {compile: ...}`, and a target's `env`."""

import shutil

import pytest

from gpuvendor.targets.includes import Includes
from tests.support import Folder, Upstream

SOURCE = '#include "own.h"\nstatic_assert(tiles::rows == ROWS && sizeof NAME == 7);\n'


@pytest.fixture
def tiles(tmp_path):
    """Its v1.1 is as good as v1.0, v1.2 breaks its users, and v1.3 has its headers in another folder."""
    made, core = Upstream(tmp_path / "tiles"), "namespace tiles { constexpr int rows = 8; }\n"
    files = {"include/tiles/core.h": core, "tools/include/tiles/util.h": "#include <tiles/core.h>\n"}
    made.release("v1.0", files | {"test/tiles/util.h": "#error not this one\n", "compat/math.h": "#error\n"})
    made.release("v1.1", {"include/tiles/core.h": core + "// faster\n"})
    made.release("v1.2", {"include/tiles/core.h": core.replace("rows", "height")})
    made.release("v1.3", {"include/tiles/core.h": None, "core/include/tiles/core.h": core})
    return made


def compiling(project, tiles, path, **more):
    project.write({"src/a b/[1].cpp": SOURCE, "src/a b/unlisted.cpp": "#error\n"})
    project.write({"own/own.h": "\ufeff#include <math.h>\r\n#  include <tiles/util.h>\r\n"})
    stated = [] if path else [{"file": "deps.cmake", "match": r"TAG (?P<version>\S+)"}]
    project.write({"deps.cmake": "GIT_TAG v1.0\n"})
    project.manifest(
        "tiles",
        {"git": tiles.url},
        tiles.pin("v1.0"),
        "copy" if path else "cache",
        path=path,
        also_pinned_in=stated,
    )
    build = {
        "compile": ["src/a b/[1].cpp"],
        "include": ["own"],
        "flags": ["-DROWS=(16>>1)", '-DNAME="a,b; c"'],
    }
    project.settings({"headers": {"uses": ["tiles"], "build": build | more}})
    project.run("sync")


def test_a_folder_that_would_hide_the_standard_headers_is_not_searched(tmp_path):
    """As CCCL's cuda/std, which has the names that an #include meant for libc++ asks for."""
    files = {"a.cu": "#include <cuda/std/cstdint>\n", "pin/cuda/std/__utility/move.h": ""}
    files["pin/cuda/std/cstdint"] = "#ifdef _LIBCPP_VERSION\n#include <__utility/move.h>\n#endif\n"
    Folder(tmp_path).write(files)
    assert Includes({name: tmp_path / name for name in files}, {"pin": "pin"}).reach(["a.cu"])[1] == ["pin"]


def test_a_pin_that_cmake_would_download_has_its_folders_found(project, tiles):
    compiling(project, tiles, None)
    [broken] = project.run("bump", "tiles", "--to", "v1.2", "--json", code=1).findings("regressed", "build")
    assert "rows" in broken["detail"]
    project.run("bump", "tiles", "--to", "v1.3")
    assert project.read("deps.cmake") == "GIT_TAG v1.3\n"


def test_where_the_project_names_the_folders_a_moved_header_is_a_break(project, tiles):
    compiling(
        project,
        tiles,
        "ext/tiles",
        include=["own", "ext/tiles/include", "$GPUVENDOR_DEP_TILES/tools/include"],
    )
    [broken] = project.run("bump", "tiles", "--json", code=1).findings("regressed", "build")
    assert "tiles/core.h" in broken["detail"]
    project.run("bump", "tiles", "--to", "v1.1")


def test_sources_that_do_not_read_the_pin_or_are_not_there_give_no_verdict(project, tiles):
    project.write({"plain.c": "int x;\n"})
    compiling(project, tiles, None, compile=["*.c"])
    project.run("bump", "tiles", code=3)
    compiling(project, tiles, None, compile=["*.c", "src/**/*.cu"])
    assert "src/**/*.cu matches no source file" in project.run("build", code=1).out


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["cuda", "rocm"])
def test_device_code(project, tiles, backend, request):
    request.getfixturevalue("hip") if backend == "rocm" else shutil.which("nvcc") or pytest.skip("no nvcc")
    compiling(project, tiles, None)
    project.write({"src/a b/[1].cpp": None, "own/own.h": None})
    runtime = "#include <hip/hip_runtime.h>\n" * (backend == "rocm")
    project.write(
        {"k.cu": f"{runtime}#include <tiles/core.h>\n__global__ void k(int* x) {{ *x = tiles::rows; }}\n"}
    )
    build = {"compile": ["k.cu"], "flags": ["--expt-relaxed-constexpr", "-std=gnu++17", "-Wall"]}
    cell = {"backend": backend, "arch": ["sm_90" if backend == "cuda" else "gfx942"]}
    project.settings({"headers": {"uses": ["tiles"], "build": build}}, matrix={"gpu": cell})
    project.run("bump", "tiles", "--to", "v1.2", code=1)
    [built] = project.run("bump", "tiles", "--json").json["cells"][0]["builds"]
    assert [kernel["identical"] for kernel in built["kernels"]] == [True]


@pytest.mark.parametrize(
    ("directive", "found"),
    [
        ('"near.h"', "src/near.h"),
        ('"../pin/lib/x.h"', "pin/lib/x.h"),
        ('"pin/lib/x.h"', "pin/lib/x.h"),
        ("<lib/x.h>", "pin/lib/x.h"),
        ("<api.h>", "pin/c/include/api.h"),
        ('"both.h"', "include/both.h"),
        ("<stdint.h>", None),
        ("<vector>", None),
        ("<x.h>", None),
        ('"helper.h"', None),
    ],
)
def test_what_an_include_means(tmp_path, directive, found):
    names = "src/near.h other/near.h include/both.h pin/both.h pin/lib/x.h pin/c/include/api.h pin/stdint.h"
    files = dict.fromkeys([*names.split(), "pin/include/vector", "pin/tests/helper.h"], "")
    Folder(tmp_path).write(files := files | {"src/a.cu": f"#include {directive}\n"})
    includes = Includes({name: tmp_path / name for name in files}, {"pin": "pin"})
    assert includes.reach(["src/a.cu"])[0][1:] == ([found] if found else [])


def test_env_reaches_the_build_and_the_checks_and_a_change_builds_again(app):
    def target(extra):
        env = {"HEADERS": "$GPUVENDOR_DEP_LIB/.$UNSET", "EXTRA": extra}
        build = {"run": 'cc -I"$HEADERS" $EXTRA main.c -o app'}
        return {
            "app": {"uses": ["lib"], "env": env, "build": build, "smoke": {"run": 'test -f "$HEADERS/lib.h"'}}
        }

    app.settings(target(""))
    app.run("test")
    app.settings(target("--no-such-option"))
    app.run("test", code=1)


@pytest.mark.parametrize(
    ("target", "told"),
    [
        ({"build": {"compile": []}}, "needs exactly one of"),
        ({"build": {"compile": "../a.cu"}}, "not a path within the project"),
        ({"build": {"compile": "src/**.cu"}}, "** must be a whole folder name"),
        ({"build": {"compile": "a.cu", "include": "/usr/include"}}, "not a path within the project"),
        ({"build": {"cmake": ".", "flags": "-O0"}}, "flags: does not apply"),
        ({"build": {"run": "make", "isolation": False}}, "isolation: does not apply"),
        ({"build": {"run": "make"}, "env": {"PATH": "bin"}}, "PATH is set by gpuvendor"),
        ({"build": {"run": "make"}, "env": {"A=B": ""}}, "a variable's name"),
    ],
)
def test_what_is_refused(project, target, told):
    project.settings({"app": target})
    assert told in project.run("status", code=2).err
