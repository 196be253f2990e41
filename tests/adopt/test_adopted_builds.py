"""Projects whose own build downloads the pin. Nothing is written by hand: `init` finds the build too."""

import hashlib

import pytest

from tests.support import MAIN, Upstream

CMAKE = """\
cmake_minimum_required(VERSION 3.24)
project(app C)
include(FetchContent)
{}
FetchContent_MakeAvailable(lib)
add_executable(app main.c)
target_include_directories(app PRIVATE ${{lib_SOURCE_DIR}})
enable_testing()
add_test(NAME answer COMMAND app)
"""


def adopt(project, declaration):
    project.commit({"CMakeLists.txt": CMAKE.format(declaration), "main.c": MAIN})
    project.run("init")
    project.commit()


def test_fetchcontent_is_safe_at_a_good_tag_and_unsafe_at_a_bad_one(project, upstream):
    declaration = f"set(TAG v1.0)\nFetchContent_Declare(lib GIT_REPOSITORY {upstream.url} GIT_TAG ${{TAG}})"
    adopt(project, declaration)
    before = project.snapshot()
    assert project.run("bump", "lib", "--json", code=1).cases("regressed", "smoke") == ["answer"]
    assert project.snapshot() == before
    good = project.run("bump", "lib", "--to", "v1.1", "--json")
    assert (good.json["verdict"], good.cases("passed", "smoke")) == ("safe", ["answer"])
    assert project.read("CMakeLists.txt") == CMAKE.format(declaration.replace("TAG v1.0", "TAG v1.1"))
    assert project.git("status", "--porcelain") == "M  CMakeLists.txt\nM  manifests/lib.yaml"


def test_cmake_accepts_the_hash_that_a_bump_computes(project, upstream, tmp_path):
    def declaration(number):
        archive = tmp_path / f"lib-{number}.tar.gz"
        upstream.git("archive", "--prefix=lib/", "-o", archive, f"v{number}")
        digits = hashlib.sha256(archive.read_bytes()).hexdigest()
        return f"FetchContent_Declare(lib URL {archive.as_uri()} URL_HASH SHA256={digits})"

    old, new = declaration("1.0"), declaration("1.1")
    adopt(project, old)
    assert project.run("bump", "lib", "--json").cases("passed", "smoke") == ["answer"]
    assert project.read("CMakeLists.txt") == CMAKE.format(new)


def test_a_python_package_beside_its_tests(project, upstream):
    """The source folder's `app` lacks the extension, so the tests must import the installed one."""
    setup = "from setuptools import *\nnative = Extension('app.native', ['native.c'], include_dirs=['lib'])\n"
    project.git("submodule", "add", upstream.url, "lib")
    project.git("-C", "lib", "checkout", "v1.0")
    project.commit(
        {
            "setup.py": setup + "setup(name='app', packages=['app'], ext_modules=[native])\n",
            "native.c": '#include "lib.h"\nint answer(void) { return ANSWER; }\n',
            "app/__init__.py": "import ctypes, glob\nlib = ctypes.CDLL(*glob.glob(__path__[0] + '/*.so'))\n",
            "tests/__init__.py": "",
            "tests/test_app.py": "import app\ndef test_answer(): assert app.lib.answer() == 42\n",
        }
    )
    project.run("init")
    name = next((project.root / "manifests").iterdir()).stem
    project.commit()
    run = project.run("bump", name, "--json", code=1)
    assert run.cases("regressed", "smoke") == ["tests.test_app.test_answer"]


def test_the_branch_that_the_build_does_not_take_earns_no_verdict(project, upstream):
    declare = f"FetchContent_Declare(lib GIT_REPOSITORY {upstream.url} GIT_TAG"
    declaration = f"if(WIN32)\n  {declare} v1.1)\nelse()\n  {declare} v1.0)\nendif()"
    adopt(project, declaration)
    assert (project.pin("lib")["version"], project.pin("lib-2")["version"]) == ("v1.1", "v1.0")
    assert "downloaded another" in project.run("bump", "lib", "--json", code=3).json["reason"]
    project.run("bump", "lib-2", "--to", "v1.1")
    assert project.read("CMakeLists.txt") == CMAKE.format(declaration.replace("v1.0)", "v1.1)"))
    project.run("status")


@pytest.fixture
def patched(tmp_path):
    """Its header needs FIX. v1.1 changes it elsewhere, and v1.2 on the line that is patched."""
    made, header = Upstream(tmp_path / "patched"), "#define ANSWER {}\n\n\n\n\n\n// {}\n".format
    for tag, answer in (("v1.0", 41), ("v1.2", 40), ("v1.1", 41)):
        made.release(tag, {"LICENSE": "MIT\n", "README": "A library\n", "lib.h": header(answer, tag)})
    return made


FIX = "--- a/lib.h\n+++ b/lib.h\n@@ -1,3 +1,3 @@\n-#define ANSWER 41\n+#define ANSWER 42\n \n \n"


def test_a_patch_command_is_safe_while_it_applies(project, patched):
    project.write({"fix.patch": FIX})
    command = "PATCH_COMMAND patch -p1 -i ${CMAKE_SOURCE_DIR}/fix.patch UPDATE_DISCONNECTED 1"
    adopt(project, f"FetchContent_Declare(lib GIT_REPOSITORY {patched.url} GIT_TAG v1.0 {command})")
    assert project.run("bump", "lib", "--to", "v1.2", "--json", code=1).findings("regressed", "build")
    good = project.run("bump", "lib", "--to", "v1.1", "--json")
    assert (good.cases("passed", "smoke"), good.json["changes"][0]["files_read"]) == (["answer"], ["lib.h"])


@pytest.mark.parametrize(("checkout", "code"), [("$$(cat pins/patched.txt)", 0), ("v1.0", 3)])
def test_a_patch_does_not_pass_another_version_off_as_the_pin(project, patched, checkout, code):
    steps = [f"git clone -q {patched.url} lib", f"git -C lib checkout -q {checkout}"]
    steps += ["git -C lib apply ../fix.patch", "cc -Ilib main.c -o app"]
    makefile = "app: pins/patched.txt\n" + "".join(f"\t{step}\n" for step in steps)
    project.commit({"Makefile": makefile, "main.c": MAIN, "fix.patch": FIX, "pins/patched.txt": "v1.0\n"})
    project.run("init")
    project.settings({"app": {"uses": ["patched"], "build": {"run": "make"}, "smoke": {"run": "./app"}}})
    project.run("bump", "patched", "--to", "v1.1", code=code)


def test_a_pin_from_cmake_is_at_its_variable_in_a_run_target(project, upstream):
    project.commit({"deps.cmake": f"FetchContent_Declare(lib GIT_REPOSITORY {upstream.url} GIT_TAG v1.0)"})
    project.run("init")
    build = {"run": 'cc -I"$GPUVENDOR_DEP_LIB" main.c -o app'}
    project.settings({"app": {"uses": ["lib"], "build": build, "smoke": {"run": "./app"}}})
    project.commit({"main.c": MAIN})
    assert project.run("bump", "lib", "--json", code=1).findings("regressed", "smoke")
    project.run("bump", "lib", "--to", "v1.1")
    assert "GIT_TAG v1.1" in project.read("deps.cmake")


def test_a_pin_file_takes_its_address_from_the_script_that_clones_it(project, upstream):
    steps = [f"git clone -q {upstream.url} lib", "git -C lib checkout -q `cat pins/upstream.txt`"]
    recipe = "".join(f"\t{step}\n" for step in [*steps, "cc -Ilib main.c -o app"])
    project.commit(
        {"Makefile": f"app:\n{recipe}check:\n\t./app\n", "main.c": MAIN, "pins/upstream.txt": "v1.0\n"}
    )
    assert "is guessed from Makefile:2" in project.run("init").out
    project.run("bump", "upstream", code=1)
    project.run("bump", "upstream", "--to", "v1.1")
    assert project.read("pins/upstream.txt") == "v1.1\n"
