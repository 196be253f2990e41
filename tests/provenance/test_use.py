"""`safe` needs a build or a check that really read the pin, and no other copy in its place."""

import os
import sys
import venv

import pytest

from tests import launch
from tests.checks.test_smoke_commands import junit
from tests.support import APP, MAIN, Folder, Upstream, wheel
from tests.system.test_tracing import DENYING, LISTENING

CC = APP["build"]["run"]
ALONE = "int main(void) { return 0; }\n"


def bump(project, code, *more, to="v1.2", **options):
    return project.run("bump", "lib", "--to", to, "--dry-run", "--json", *more, code=code, **options)


@pytest.mark.parametrize(
    "glance",
    ["true", "cp -r third_party/lib copied", "git -C third_party/lib status", "cat third_party/lib/LICENSE"],
)
def test_a_build_that_never_reads_the_dependency(project, upstream, glance):
    project.write({"alone.c": ALONE})
    project.with_library(upstream, target={"build": {"run": f"{glance} && cc alone.c -o app"}})
    assert "no target was built against lib" in bump(project, 3).json["reason"]


def test_a_verdict_says_how_far_it_reaches(app):
    [change] = bump(app, 0, to="v1.1").json["changes"]
    assert (change["files_changed"], change["files_read"]) == (2, ["lib.h"])
    said = app.run("compare", "lib", "v1.0", "v1.1").out
    assert (
        said.startswith("safe: ")
        and "1 smoke case, on no GPU. Read: 1 of the 2 files that lib changed" in said
    )
    assert app.run("compare", "lib", "v1.0", "v1.1", "--require", "build").out.startswith(
        "safe (build only): "
    )
    assert bump(app, 0, "--require", "build").json["verdict"] == "safe"


@pytest.mark.parametrize("installed", ["#define ANSWER 42\n", "#define ANSWER 42 /* a third version */\n"])
def test_upstreams_example_reads_the_pin_and_the_test_reads_the_toolkits_copy(
    project, upstream, tmp_path, installed
):
    Folder(tmp_path / "toolkit").write({"lib.h": installed})
    project.write({"example.c": '#include "third_party/lib/lib.h"\n'})
    build = f"cc -c example.c && cc -I{tmp_path}/toolkit main.c -o app"
    project.with_library(upstream, target={"build": {"run": build}})
    assert f"another copy was read in place of lib v1.2: {tmp_path}/toolkit/lib.h" in bump(project, 3).out


def test_a_wrapper_or_a_stranger_of_the_same_name_is_no_other_copy(project, upstream):
    upstream.release("v2.0", {"lib.h": "#define ANSWER 42\n", "version.h": "#define LIB_RELEASE 2\n"})
    wrapper = '#include "../third_party/lib/lib.h"\n#define TWICE (2 * ANSWER)\n'
    project.write({"compat/lib.h": wrapper})
    project.with_library(
        upstream, target={"build": {"run": "cc -Icompat -include linux/version.h main.c -o app"}}
    )
    bump(project, 0, to="v2.0")


@pytest.mark.parametrize(
    ("fork", "beside", "code"),
    [
        ("int text_size(); int own();", "lib.h util.h", 0),
        ("int text_size(); int own();", "lib.h", 3),
        ("", "lib.h util.h", 3),
    ],
)
def test_the_projects_own_fork_of_one_header(project, upstream, fork, beside, code):
    """It is no fork if it is most of what is used, or is just the old pin's file."""
    old = "int text_size(); int text_free();"
    upstream.release("v2.0", {"lib.h": "#define ANSWER 42\n", "util.h": "int util();", "text.h": old})
    upstream.release("v2.1", {"text.h": f"{old} int text_copy();"})
    includes = "".join(f'#include "{name}"\n' for name in ["text.h", *beside.split()])
    project.with_library(upstream, tag="v2.0").commit(
        {"text.h": fork or old, "main.c": includes + "int main() {}"}
    )
    assert ("another copy was read" in project.run("bump", "lib", code=code).out) == bool(code)


def test_a_header_that_a_jit_reads_at_test_time(project, upstream):
    project.with_library(upstream, target={"build": None, "smoke": {"run": f"{CC} && ./app"}})
    bump(project, 0, to="v1.1")
    bump(project, 1)


def test_a_stale_copy_of_a_data_file(project, upstream):
    upstream.release("v2.0", {"lib.h": "#define ANSWER 42\n", "cost": "2.0\n"})
    project.write({"data/cost": "1.0\n"})
    project.with_library(upstream, target={"smoke": {"run": "./app && grep -q 1.0 data/cost"}})
    assert "data/cost" in bump(project, 3, to="v2.0").json["reason"]


@pytest.mark.parametrize(("path", "code"), [("", 3), ("PYTHONPATH=$GPUVENDOR_DEP_LIB", 1)])
def test_an_installed_old_copy_of_a_pinned_wheel(project, tmp_path, monkeypatch, path, code):
    for version, text in (("1.0", "ANSWER = 42\n"), ("1.1", "ANSWER = 41\n")):
        wheel(tmp_path / "wheels", "toy", version, {"toy/__init__.py": text, "toy/toy.h": f"// {version}\n"})
    venv.create(tmp_path / "venv", symlinks=True)
    Folder(next(tmp_path.glob("venv/lib/*/site-packages"))).write({"toy/__init__.py": "ANSWER = 6 * 7\n"})
    assert os.system(f"{tmp_path}/venv/bin/python -m compileall -q {tmp_path}/venv/lib") == 0
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path / "wheels"))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    project.manifest("lib", {"pypi": "toy"}, {"version": "1.0"}, "cache", path=None)
    smoke = f"{path} {tmp_path}/venv/bin/python -c 'import toy; assert toy.ANSWER == 42'"
    build = "cc -fsyntax-only $GPUVENDOR_DEP_LIB/toy/toy.h"
    project.settings({"app": {"uses": ["lib"], "build": {"run": build}, "smoke": {"run": smoke}}})
    assert ("site-packages/toy/__init__.py" in bump(project, code, to="1.1").json["reason"]) == (code == 3)


@pytest.mark.parametrize("variable", ["APP_ROOT", "GITHUB_WORKSPACE"])
def test_a_variable_that_names_the_projects_root(project, upstream, variable):
    project.with_library(
        upstream, target={"build": {"run": f"cc -I${variable}/third_party/lib main.c -o app"}}
    )
    bump(project, 1, env={variable: str(project.root)})


def test_the_working_tree_named_in_a_file(project, upstream):
    project.write(
        {"build.sh": f"cc -E third_party/lib/lib.h; cc -I{project.root}/third_party/lib main.c -o app"}
    )
    project.with_library(upstream, target={"build": {"run": "sh build.sh"}})
    assert f"{project.root}/third_party/lib/lib.h" in bump(project, 3).json["reason"]


def test_a_target_that_reads_the_dependency_through_another(project, upstream, tmp_path):
    attn = Upstream(tmp_path / "attn")
    attn.release("v1", {"include/attn.h": '#include "lib.h"\n'})
    project.manifest("attn", {"git": attn.url}, attn.pin("v1"), "copy")
    build = "cc -Ithird_party/lib -Ithird_party/attn/include through.c -o app"
    project.write({"through.c": MAIN.replace("lib.h", "attn.h"), "build.sh": build})
    project.with_library(upstream)
    through = {"uses": ["attn"], "build": {"run": "sh build.sh"}, "smoke": {"run": "./app"}}
    project.settings(
        {"compiles": APP | {"smoke": None}, "through": through, "docs": {"build": {"run": "true"}}}
    )
    run = bump(project, 1)
    assert [each["target"] for each in run.findings("regressed")] == ["through"]
    assert "through reads lib (attn includes lib.h)" in run.out and "docs was not judged" in run.out


def test_a_daemon_of_the_old_side_does_not_answer_the_new(project, upstream, tmp_path):
    serve = f"while :; do ./app; echo $? > {tmp_path}/next; mv {tmp_path}/next {tmp_path}/answer; done"
    smoke = f"""
        flock -n {tmp_path}/lock true && setsid env -i flock {tmp_path}/lock sh -c '{serve}' &
        rm -f {tmp_path}/answer
        until test -e {tmp_path}/answer; do sleep 0.02; done
        exit $(cat {tmp_path}/answer)
    """
    project.with_library(upstream, target={"smoke": {"run": smoke}})
    bump(project, 1)
    assert os.system(f"flock -n {tmp_path}/lock true") == 0


@pytest.mark.parametrize(
    ("sandbox", "code"), [(LISTENING, 0), (DENYING, 3)], ids=["no listener", "no seccomp"]
)
def test_in_a_sandbox(app, monkeypatch, sandbox, code):
    monkeypatch.setattr(launch, "WRAPPER", [sys.executable, "-c", sandbox])
    assert ("cannot see which files were read" in bump(app, code, to="v1.1").json["reason"]) == bool(code)


def test_a_program_that_both_builds_install_in_one_place(project, upstream, tmp_path):
    smoke = f"if {tmp_path}/app; then {junit(a='pass', b='pass')}; else {junit(a='pass', b='fail')}; fi"
    project.with_library(
        upstream, target={"build": {"run": f"{CC} && cp app {tmp_path}"}, "smoke": {"run": smoke}}
    )
    assert f"{tmp_path}/app is shared by both pins" in bump(project, 3).json["reason"]


def test_a_jit_cache_that_both_pins_share(project, upstream, tmp_path):
    jit = f"test -e {tmp_path}/kernel || cc -Ithird_party/lib main.c -o {tmp_path}/kernel; {tmp_path}/kernel"
    project.with_library(upstream, target={"smoke": {"run": jit}})
    for _ in ("made by the old side", "left by the last run"):
        assert f"{tmp_path}/kernel is shared by both pins" in bump(project, 3).json["reason"]
