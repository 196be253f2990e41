"""A trial proves what it tested."""

import os
import subprocess

import pytest

from tests.support import APP, Upstream

CC = APP["build"]["run"]
RIGHT = "echo '#define ANSWER 42' > third_party/lib/lib.h"


@pytest.mark.parametrize(
    ("vendor", "command"),
    [
        ("submodule", f"{RIGHT}; {CC}"),
        ("submodule", f"cp -p third_party/lib/lib.h kept; {RIGHT}; {CC}; cp -p kept third_party/lib/lib.h"),
        ("copy", f"git checkout HEAD -- third_party && {CC}"),
        ("submodule", f"git reset -q && git -c protocol.file.allow=always submodule update --init && {CC}"),
    ],
)
def test_a_build_that_resets_or_edits_the_candidate(project, upstream, vendor, command):
    project.with_library(upstream, vendor, {"build": {"run": command}})
    assert "it rewrote lib.h of lib" in project.run("bump", "lib", "--json", code=3).json["reason"]
    project.run("bump", "lib", code=3)


def test_a_build_that_updates_its_submodules_keeps_the_candidate(project, upstream):
    project.with_library(
        upstream, target={"build": {"run": f"git submodule update --init && git describe --tags && {CC}"}}
    )
    project.git("tag", "v5")
    assert project.run("bump", "lib", "--json", code=1).cases("regressed", "smoke") == ["(command)"]
    project.run("bump", "lib", "--to", "v1.1")


@pytest.mark.parametrize(
    ("asked", "code"),
    [
        ("describe --always --dirty", 0),
        ("--no-optional-locks -c color.ui=never status --short", 0),
        ("diff HEAD --quiet", 0),
        ("diff-index --name-only HEAD --", 0),
        ("grep --quiet -e status -e version", 3),
    ],
)
def test_git_that_only_asks_whether_the_working_tree_is_clean(project, upstream, asked, code):
    project.with_library(upstream, "copy", {"smoke": {"run": f"./app && git -C {project.root} {asked}"}})
    for name in ("manifests/lib.yaml", "third_party/lib/lib.h"):
        os.utime(project.root / name, (4e9, 4e9))  # git opens a file that is no older than its index
    run = project.run("bump", "lib", "--to", "v1.1", code=code)
    assert ("was read from the working tree" in run.out) == bool(code)


def test_a_link_back_into_the_project_leads_to_the_candidate(project, upstream):
    (project.root / "include").symlink_to(project.root / "third_party/lib")
    project.with_library(upstream, target={"build": {"run": "cc -Iinclude main.c -o app"}})
    project.run("bump", "lib", code=1)


def test_a_failure_of_the_machine_is_not_the_dependencys(project, upstream):
    full = f"grep -q 42 third_party/lib/lib.h || cc -Ithird_party/lib -S main.c -o - > /dev/full && {CC}"
    project.with_library(upstream, target={"build": {"run": full}})
    assert "the disk is full" in project.run("bump", "lib", code=4).err


@pytest.mark.parametrize(("shadow", "code"), [("", 1), ("LD_LIBRARY_PATH={}", 3)])
def test_the_library_that_was_loaded_is_the_pinned_one(project, tmp_path, shadow, code):
    upstream = Upstream(tmp_path / "upstream")

    def library(folder, answer):
        folder.mkdir(exist_ok=True)
        argv = ["cc", "-shared", "-xc", "-", "-o", folder / "libanswer.so"]
        subprocess.run(argv, input=f"int answer(void) {{ return {answer}; }}", text=True, check=True)

    library(tmp_path / "system", "42 + 0 * __LINE__; } int more(void) { return 0")
    for tag, answer in (("v1.0", 42), ("v1.1", 41)):
        library(upstream.root / "lib", answer)
        upstream.release(tag)
    build = "cc use.c -Lthird_party/lib/lib -lanswer -o app"
    project.write({"use.c": "int answer(void); int main(void) { return answer() != 42; }"})
    smoke = {"run": f"{shadow.format(tmp_path / 'system')} ./app"}
    project.with_library(upstream, "cache", {"build": {"run": build}, "smoke": smoke})
    run = project.run("bump", "lib", code=code, env={"LD_LIBRARY_PATH": str(tmp_path / "system")})
    assert ("another copy was used in place of lib" in run.out) == bool(shadow)


def test_a_build_that_regenerates_a_file_of_the_dependency_at_both_pins(project, upstream):
    upstream.release("v2.0", {"lib.h": "#define ANSWER (42)\n", "cost": "2.0\n"})
    build = f"echo '// made' > third_party/lib/cost; {CC} -include third_party/lib/cost"
    project.with_library(upstream, target={"build": {"run": build}}).run("bump", "lib")
