"""What is built again, and what is not."""

import shutil

import pytest

from tests.support import APP


@pytest.fixture
def counted(project, upstream, tmp_path):
    """Runs the tool, and gives the number of builds that this took."""
    log = tmp_path / "builds"
    project.target = APP | {"build": {"run": f"echo >> {log}; {APP['build']['run']}"}}
    project.with_library(upstream, target=project.target)

    def counted(*args, **options):
        log.write_text("")
        project.run(*args, **options)
        return len(log.read_text())

    return counted


def test_no_side_is_built_twice(counted):
    assert counted("build") == 1
    assert counted("bump", "lib", code=1) == 1
    assert counted("bump", "lib", code=1) == 0
    assert counted("bump", "lib", "--to", "v1.1", "--commit") == 1
    assert counted("test") == 0


def test_each_input_is_in_the_key(counted, project, upstream, tmp_path, monkeypatch):
    compiler = tmp_path / "c++"

    def install_compiler(comment):
        compiler.write_text(f'#!/bin/sh\n# {comment}\nexec c++ "$@"\n')
        compiler.chmod(0o755)

    def cell(**fields):
        project.settings(
            {"app": project.target}, matrix={"host": {"backend": "host", "cxx": str(compiler), **fields}}
        )

    def command():
        project.target["build"]["run"] += " -O1"
        cell()

    def patch(text):
        project.write({"p.patch": f"--- /dev/null\n+++ b/added.h\n@@ -0,0 +1 @@\n+{text}\n"})
        project.manifest("lib", {"git": upstream.url}, upstream.pin("v1.1"), patches=["p.patch"])

    install_compiler("first")
    changes = {
        "nothing yet": cell,
        "a source": lambda: project.write({"main.c": project.read("main.c") + "\n"}),
        "an untracked file": lambda: project.write({"extra.h": ""}),
        "a removed file": lambda: project.write({"extra.h": None}),
        "a mode": lambda: (project.root / "main.c").chmod(0o755),
        "the command": command,
        "the compiler's content": lambda: install_compiler("second"),
        "the flags": lambda: cell(flags=["-O2"]),
        "the options": lambda: cell(options={"A": "1"}),
        "a compiler's variable": lambda: monkeypatch.setenv("CFLAGS", "-g"),
        "any variable": lambda: monkeypatch.setenv("USE_FAST_PATH", "1"),
        "the pin": lambda: project.manifest("lib", {"git": upstream.url}, upstream.pin("v1.1")),
        "a patch": lambda: patch("one"),
        "its content": lambda: patch("two"),
        "a cell's pin": lambda: cell(pins={"lib": "v1.0"}),
    }
    for name, change in changes.items():
        change()
        assert counted("build") == 1, name
    assert counted("build") == 0


def test_a_damaged_output_is_built_again(counted, own_machine):
    counted("build")
    [binary] = own_machine.glob("cache/slots/*/work/source/app")
    binary.write_text("damaged")
    assert counted("test") == 1


def test_a_makefile_that_forgets_a_header_cannot_hide_a_fault(project, upstream):
    project.write({"Makefile": "app: main.c\n\tcc -Ithird_party/lib main.c -o app\n"})
    project.with_library(upstream, target={"build": {"run": "make"}})
    for number in range(4):
        upstream.release(f"v0.{number}", {"lib.h": f"#define ANSWER 42 // {number}\n"})
        project.run("compare", "lib", "v1.0", f"v0.{number}")
    project.run("bump", "lib", code=1)


@pytest.mark.parametrize("in_git", [True, False])
def test_a_stray_binary_in_the_project_is_not_tested(project, upstream, in_git):
    project.write({"Makefile": "app:\n\tcc -Ithird_party/lib main.c -o app\n"})
    project.with_library(upstream, "copy", {"build": {"run": "make"}})
    shutil.copy(shutil.which("true"), project.root / "app")
    if not in_git:
        shutil.rmtree(project.root / ".git")
    project.run("bump", "lib", code=1)


def test_make_rebuilds_only_what_an_edit_touched(project, upstream, tmp_path):
    project.write(
        {"a.in": "", "b.in": "", "Makefile": f"all: a b\n%: %.in\n\techo $@ >> {tmp_path}/made; cp $< $@\n"}
    )
    project.with_library(upstream, target={"build": {"run": "make"}})
    project.run("build")
    project.write({"b.in": "edited"})
    project.run("build")
    assert (tmp_path / "made").read_text().split() == ["a", "b", "b"]
