"""Projects whose own build downloads the pin. Nothing is written by hand: `init` finds the build too."""

import hashlib

from tests.support import MAIN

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


def test_the_branch_that_the_build_does_not_take_earns_no_verdict(project, upstream):
    declare = f"FetchContent_Declare(lib GIT_REPOSITORY {upstream.url} GIT_TAG"
    declaration = f"if(WIN32)\n  {declare} v1.1)\nelse()\n  {declare} v1.0)\nendif()"
    adopt(project, declaration)
    assert (project.pin("lib")["version"], project.pin("lib-2")["version"]) == ("v1.1", "v1.0")
    assert "not what was built" in project.run("bump", "lib", "--json", code=3).json["reason"]
    project.run("bump", "lib-2", "--to", "v1.1")
    assert project.read("CMakeLists.txt") == CMAKE.format(declaration.replace("v1.0)", "v1.1)"))
    project.run("status")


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
