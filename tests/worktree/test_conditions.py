"""Checkouts and machines as people really have them."""

import os
import shutil
import subprocess

import pytest

from tests import launch, support
from tests.support import Project, Upstream

BUMP = ("bump", "lib", "--to", "v1.1", "--commit")
ODD = "thírd party [1]*/lib 库"


def bumps_cleanly(project, path="third_party/lib", **how):
    project.run("sync", **how)
    project.run(*BUMP, **how)
    project.run("status", **how)
    assert project.pin()["version"] == "v1.1"
    assert project.read(f"{path}/lib.h") == "#define ANSWER (6 * 7)\n"
    assert project.git("status", "--porcelain") == ""


def at_an_odd_path(root, upstream, vendor):
    upstream.git("reset", "-q", "--hard", "v1.1")
    upstream.git("tag", "-d", "v1.1")
    upstream.release("v1.1", {"dóc/a b.txt": "\n"})
    project, build = Project(root), {"run": f"cc '-I{ODD}' main.c -o app"}
    return project.with_library(upstream, vendor, {"build": build}, path=ODD)


def test_from_a_subfolder(app):
    app.commit({"src/deep/file": "\n"})
    bumps_cleanly(app, cwd=app.root / "src/deep")
    app.run("status", cwd=app.root / "third_party/lib")


@pytest.mark.parametrize("vendor", ["submodule", "copy", "cache"])
def test_a_project_in_a_subfolder(project, upstream, vendor):
    inner = Project(project.root / "libs/gpu", init=False).with_library(upstream, vendor)
    bumps_cleanly(inner)
    changed = project.git("show", "--name-only", "--format=").split()
    assert changed[0] == "libs/gpu/manifests/lib.yaml" and (len(changed) == 1) == (vendor == "cache")
    assert (project.root / ".gitmodules").exists() == (vendor == "submodule")


def test_a_linked_worktree_leaves_the_main_one_alone(app, tmp_path):
    before = app.snapshot()
    app.git("worktree", "add", "-q", tmp_path / "linked")
    bumps_cleanly(Project(tmp_path / "linked", init=False))
    assert app.snapshot() == before


def test_a_shallow_detached_checkout(app, tmp_path):
    app.commit()
    clone = Project(tmp_path / "clone", init=False)
    clone.git(
        "clone", "-q", "--depth=1", "--recurse-submodules", "--shallow-submodules", app.root.as_uri(), "."
    )
    clone.git("checkout", "-q", "--detach")
    bumps_cleanly(clone)
    assert clone.git("rev-parse", "HEAD~", "main").split() == [app.git("rev-parse", "HEAD")] * 2


def test_a_folder_that_is_no_repository(tmp_path, upstream):
    project = Project(tmp_path / "plain", init=False)
    project.settings({"app": {"uses": ["lib"], "smoke": {"run": "cat third_party/lib/lib.h"}}})
    project.manifest("lib", {"git": upstream.url}, upstream.pin("v1.0"))
    assert "git init" in project.run("sync", code=2).err
    project.manifest("lib", {"git": upstream.url}, upstream.pin("v1.0"), "copy")
    project.run("sync")
    assert "--commit" in project.run(*BUMP, code=2).err
    project.run(*BUMP[:-1])
    assert (project.root / "third_party/lib/new.h").exists()


def test_a_commit_takes_only_its_own_lines(project, upstream):
    project.write({"pins.txt": "lib v1.0\n" + "\n" * 9})
    project.with_library(upstream, also_pinned_in=[{"file": "pins.txt", "match": r"lib (?P<version>\S+)"}])
    for kind in ("staged", "unstaged"):
        names = ("pins.txt", "manifests/lib.yaml", ".gitmodules")
        project.write({name: f"{project.read(name)}# {kind}\n" for name in names} | {kind: kind})
        if kind == "staged":
            project.git("add", "-A")

    def added(*diff):
        return [
            line for line in project.git(*diff).splitlines() if line[:1] in "+-" and line[1:2] not in "+-"
        ]

    before = added("diff", "--cached"), added("diff")
    project.run(*BUMP)
    assert (added("diff", "--cached"), added("diff")) == before
    assert "+lib v1.1" in added("show") and "staged" not in project.git("show")


def test_hooks_see_a_whole_move_and_may_refuse_it(app):
    tool, hook = " ".join(launch.TOOL), app.root / ".git/hooks/pre-commit"
    app.write({hook: f"#!/bin/sh\n{tool} status && {tool} sync\n"})
    hook.chmod(0o755)
    assert "a git hook cannot change the project" in app.run(*BUMP, code=4).err
    assert app.git("status", "--porcelain") == "M  manifests/lib.yaml\nM  third_party/lib"
    app.git("commit", "-qm", "By hand")


@pytest.mark.parametrize("vendor", ["submodule", "copy", "cache"])
def test_spaces_and_other_letters_in_every_path(tmp_path, upstream, vendor, monkeypatch):
    monkeypatch.setenv("GPUVENDOR_CACHE_DIR", str(tmp_path / "cächer 'à' $part"))
    moved = Upstream(upstream.root.rename(tmp_path / "üp stream"))
    bumps_cleanly(at_an_odd_path(tmp_path / 'my "pröject"', moved, vendor), ODD)


def test_a_locale_that_is_not_utf8(tmp_path, upstream):
    define = ["localedef", "-i", "de_DE", "-f", "ISO-8859-1", tmp_path / "de_DE.ISO-8859-1"]
    if not shutil.which("localedef") or subprocess.run(define, capture_output=True).returncode:
        pytest.skip("localedef cannot make a German locale here")
    env = {"LOCPATH": str(tmp_path), "LC_ALL": "de_DE.ISO-8859-1", "LANGUAGE": "de"}
    bumps_cleanly(at_an_odd_path(tmp_path / "pröject", upstream, "submodule"), ODD, env=env)


def test_a_users_git_settings(project, upstream, own_machine):
    settings = {
        "core": "autocrlf = true\nsplitIndex = true\nquotePath = true\nsafecrlf = false",
        "color": "ui = always",
        "status": "showUntrackedFiles = no\nshowStash = true",
        "diff": "ignoreSubmodules = all",
        "submodule": "recurse = true",
        "safe": "bareRepository = explicit",
        "transfer": "fsckObjects = true",
        "protocol": "version = 0",
        "clone": "defaultRemoteName = theirs",
    }
    with (own_machine / "gitconfig").open("a") as file:
        file.writelines(f"[{section}]\n{lines}\n" for section, lines in settings.items())
    bumps_cleanly(project.with_library(upstream))
    assert project.git("rev-parse", "HEAD:third_party/lib") == upstream.pin("v1.1")["commit"]


def test_a_copy_keeps_its_line_ends_in_a_project_that_normalises_them(project, upstream, tmp_path):
    upstream.release("v2.0", {"lib.h": "#define ANSWER 42\r\n"})
    project.write({".gitattributes": "* text=auto\n"})
    project.with_library(upstream, "copy", path="a b/lib", tag="v2.0")
    clone = Project(tmp_path / "clone", init=False)
    clone.git("clone", "-q", project.root, ".")
    clone.run("status")
    assert clone.git("status", "--porcelain") == ""


@pytest.fixture
def unprivileged(monkeypatch):
    """As root, the tool runs in a namespace where the same files belong to a user with no privileges."""
    if os.geteuid() == 0:
        prefix = ["unshare", "--map-user=1000", "--map-group=1000"]
        if subprocess.run([*prefix, "true"], capture_output=True).returncode:
            pytest.skip("this machine allows no user namespace")
        monkeypatch.setattr(launch, "WRAPPER", prefix)


def test_a_user_who_is_not_root(project, upstream, own_machine, unprivileged):
    stubborn = "test $(id -u) != 0 && mkdir -p out/in && touch out/in/file && chmod 500 out/in out && "
    project.with_library(upstream, target={"build": {"run": stubborn + support.APP["build"]["run"]}})
    (project.root / "manifests").chmod(0o500)
    assert "Permission denied" in project.run(*BUMP, code=4).err
    (project.root / "manifests").chmod(0o700)
    bumps_cleanly(project)
    assert project.run("cache", "prune", "--all", "--json").json["bytes"] == 0
    (own_machine / "cache/runs").chmod(0o500)
    assert "GPUVENDOR_CACHE_DIR" in project.run("build", code=4).err
