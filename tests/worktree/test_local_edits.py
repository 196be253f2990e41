"""Work in a vendored folder survives every command, and the command says why it stopped."""

import re
from pathlib import Path

import pytest

from tests.support import Project

LIB = "third_party/lib"
MINE = "#define ANSWER 42 /* mine */\n"


@pytest.mark.parametrize("vendor", ["submodule", "copy", "cache"])
def test_edits_stop_a_bump_and_a_sync_until_they_are_set_aside(project, upstream, vendor):
    project.with_library(upstream, vendor)
    edits = {"lib.h": MINE, "notes/new file.txt": "mine\n"}
    project.write({f"{LIB}/{name}": text for name, text in edits.items()})
    before = project.snapshot()
    assert project.run("status", "--json", code=1).json["dependencies"][0]["state"] == "edited"
    for args in (["bump", "lib", "--to", "v1.1"], ["sync"]):
        said = project.run(*args, code=2).err
        assert "lib.h, notes/new file.txt" in said and "gpuvendor patch lib" in said
    assert project.snapshot() == before
    backup = Path(re.search(r"kept in (.*)\.", project.run("sync", "--force").err)[1])
    assert {name: (backup / name).read_text() for name in edits} == edits
    assert project.git("status", "--porcelain") == ""
    project.write({f"{LIB}/cost": None})
    assert "cost" in project.run("bump", "lib", "--to", "v1.1", code=2).err
    project.run("sync")
    assert project.read(f"{LIB}/cost") == "1.0\n"


@pytest.mark.parametrize("vendor", ["submodule", "cache"])
def test_the_files_of_an_earlier_pin_are_no_edit(project, upstream, vendor):
    project.with_library(upstream, vendor, tag="v1.1")
    project.manifest("lib", {"git": upstream.url}, upstream.pin("v1.0"), vendor)
    project.git("commit", "-qm", "As a pull would", "manifests")
    assert "edited" not in project.run("status", code=1).out
    project.run("sync")
    assert not (project.root / LIB / "new.h").exists()


def test_an_edit_that_the_project_committed_is_not_lost(project, upstream):
    project.with_library(upstream, "copy").commit({f"{LIB}/lib.h": MINE})
    assert "local edits" in project.run("bump", "lib", "--to", "v1.1", code=2).err


@pytest.mark.parametrize("flag", ["--assume-unchanged", "--skip-worktree"])
def test_an_edit_that_git_was_told_to_overlook(app, flag):
    app.git("-C", LIB, "update-index", flag, "lib.h")
    app.write({f"{LIB}/lib.h": MINE})
    assert "local edits" in app.run("bump", "lib", "--to", "v1.1", code=2).err


def test_commits_on_no_branch(app):
    inner = Project(app.root / LIB, init=False)
    mine = inner.commit({"lib.h": MINE})
    assert "local commits" in app.run("bump", "lib", "--to", "v1.1", code=2).err
    assert "local commits" in app.run("sync", code=2).err
    branch = re.search(r"its branch (.*)\.", app.run("sync", "--force").err)[1]
    assert inner.git("rev-parse", branch) == mine
    assert app.git("status", "--porcelain") == ""


def test_an_edit_made_while_the_trials_run(project, upstream):
    editing = f"echo '/* mine */' > '{project.root / LIB}/cost'"
    project.with_library(upstream, target={"smoke": {"run": f"./app && {editing}"}})
    assert "local edits" in project.run("bump", "lib", "--to", "v1.1", code=2).err
    assert (project.pin()["version"], project.read(f"{LIB}/cost")) == ("v1.0", "/* mine */\n")


@pytest.mark.parametrize("vendor", ["submodule", "copy"])
def test_ignored_build_outputs_are_no_edit_and_stay(project, upstream, vendor):
    upstream.release("v2.0", {".gitignore": "*.o\n", "lib.h": "#define ANSWER 42\n"})
    upstream.release("v2.1", {"more.h": "\n"})
    project.with_library(upstream, vendor, tag="v2.0").write({f"{LIB}/build/lib.o": "object"})
    project.run("bump", "lib", "--commit")
    assert project.read(f"{LIB}/build/lib.o") == "object"
    assert "lib.o" not in project.git("ls-files")


def test_one_edited_dependency_keeps_a_sync_from_touching_any(app, upstream):
    app.manifest("another", {"git": upstream.url}, upstream.pin("v1.1"))
    app.write({f"{LIB}/lib.h": MINE})
    before = app.snapshot()
    app.run("sync", code=2)
    assert app.snapshot() == before
