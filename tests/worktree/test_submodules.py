"""The gitlink, .gitmodules and the manifest move together, and git takes the result for its own."""

import shutil

import pytest

from gpuvendor.worktree.survey import same_url
from tests.support import APP, MAIN, Project, Upstream

LIB = "third_party/lib"


def recursive_clone(project):
    clone = Project(project.root.with_name("recursive"), init=False)
    clone.git("clone", "-q", "--recurse-submodules", project.root, ".")
    return clone


def assert_git_agrees(project):
    assert project.git("status", "--porcelain", "--ignore-submodules=none") == ""
    assert all(line[0] == " " for line in project.git("submodule", "status", "--recursive").splitlines())
    clone = recursive_clone(project)
    assert clone.snapshot()[:2] == project.snapshot()[:2]
    clone.run("status", "--offline")
    shutil.rmtree(clone.root)


def test_a_bump_leaves_a_real_submodule(app, upstream):
    app.git("config", "--file", ".gitmodules", f"submodule.{LIB}.branch", "v1.0")
    app.commit()
    app.run("bump", "lib", "--to", "v1.1", "--commit")
    assert app.git("show", "--name-only", "--format=").split() == [".gitmodules", "manifests/lib.yaml", LIB]
    assert "branch = v1.1" in app.read(".gitmodules")
    assert_git_agrees(app)
    app.git("checkout", "-q", "--recurse-submodules", "HEAD~")
    assert_git_agrees(app)
    app.git("-C", LIB, "fetch", "-q", "--unshallow", "--tags")
    assert app.git("-C", LIB, "rev-list", "--count", "v1.2") == "3"
    app.git("submodule", "deinit", "-q", LIB)
    app.run("status", code=1)
    app.run("sync", "--offline")
    assert_git_agrees(app)


def test_a_whole_clone_stays_whole_and_keeps_its_branches(app):
    clone = recursive_clone(app)
    clone.git("-C", LIB, "branch", "mine")
    clone.run("bump", "lib", "--to", "v1.1", "--commit")
    assert clone.git("-C", LIB, "rev-parse", "--is-shallow-repository") == "false"
    assert clone.git("-C", LIB, "rev-parse", "mine") == app.pin()["commit"]
    assert clone.git("status", "--porcelain") == ""


def test_a_submodule_that_was_never_committed_is_committed_whole(project, upstream):
    project.write({"main.c": MAIN})
    project.settings({"app": {"uses": ["lib"], "smoke": {"run": "cat third_party/lib/lib.h"}}})
    project.commit()
    for name in ("lib", "other"):
        project.manifest(name, {"git": upstream.url}, upstream.pin("v1.0"))
    project.run("sync")
    project.run("bump", "lib", "--to", "v1.1", "--commit")
    assert "other" not in project.git("show", "HEAD:.gitmodules") + project.git("ls-tree", "-r", "HEAD")
    assert recursive_clone(project).read(f"{LIB}/lib.h") == "#define ANSWER (6 * 7)\n"


def test_a_new_address_reaches_every_place_that_git_keeps_it(app, upstream, tmp_path):
    fork = shutil.copytree(upstream.root, tmp_path / "fork").as_uri()
    app.manifest("lib", {"git": fork}, upstream.pin("v1.1"))
    assert ".gitmodules says" in app.run("status", code=1).out
    app.run("sync")
    key = f"submodule.{LIB}.url"
    assert app.git("config", key) == app.git("config", "--blob", ":.gitmodules", key) == fork
    assert app.git("-C", LIB, "remote", "get-url", "origin") == fork
    app.commit()
    assert_git_agrees(app)


def test_a_relative_address_starts_from_the_projects_remote(project, upstream, tmp_path):
    project.git("remote", "add", "origin", (tmp_path / "project").as_uri())
    upstream.url = "../upstream"
    project.with_library(upstream).run("bump", "lib", "--to", "v1.1", "--commit")
    assert "url = ../upstream" in project.read(".gitmodules")
    assert_git_agrees(project)


def test_nested_submodules_come_move_and_go(project, upstream, tmp_path):
    inner = Upstream(tmp_path / "inner")
    first, second = (inner.release(f"v{number}", {"inner.h": f"{number}\n"}) for number in (1, 2))
    upstream.git("reset", "-q", "--hard", "v1.1")
    upstream.git("submodule", "-q", "add", "../inner", "deps/inner")
    for tag, commit in (("v2.0", first), ("v2.1", second)):
        upstream.git("-C", "deps/inner", "checkout", "-q", commit)
        upstream.release(tag)
    upstream.git("rm", "-q", "deps/inner")
    upstream.release("v2.2")
    upstream.release("v2.3", {"deps/inner/plain.h": "\n"})
    project.with_library(upstream, tag="v2.0")
    assert_git_agrees(project)
    for tag in ("v2.1", "v2.2", "v2.0", "v2.3", "v2.1"):
        project.run("bump", "lib", "--to", tag, "--commit")
        project.run("status")
        assert_git_agrees(project)
    assert project.read(f"{LIB}/deps/inner/inner.h") == "2\n"


@pytest.mark.parametrize("vendor", ["submodule", "copy"])
def test_files_folders_and_links_trade_places(project, upstream, vendor):
    upstream.git("reset", "-q", "--hard", "v1.1")
    shape = upstream.root / "shape"
    upstream.release("v2.0", {"shape/a.h": "a\n", "other/a.h": "b\n", "run.sh": "\n"})
    shutil.rmtree(shape)
    shape.symlink_to("other")
    (upstream.root / "run.sh").chmod(0o755)
    upstream.release("v2.1")
    shape.unlink()
    upstream.release("v2.2", {"shape": "a file\n"})
    project.with_library(upstream, vendor, tag="v2.0")
    for tag in ("v2.1", "v2.0", "v2.2", "v2.0"):
        project.run("bump", "lib", "--to", tag, "--commit")
        assert project.git("status", "--porcelain") == ""
        held = project.git("rev-parse", f"HEAD:{LIB}")
        assert held == upstream.git("rev-parse", f"{tag}^{{tree}}" if vendor == "copy" else tag)


def test_update_none_is_fetched_only_when_named(app, upstream, tmp_path):
    app.git("config", "--file", ".gitmodules", f"submodule.{LIB}.update", "none")
    app.commit()
    clone, away = recursive_clone(app), upstream.root.rename(tmp_path / "away")
    clone.run("cache", "prune", "--all")
    for command in ("status", "sync", "outdated"):
        clone.run(command)
    away.rename(upstream.root)
    clone.run("bump", "lib", "--to", "v1.1", "--commit")
    assert clone.git("rev-parse", f"HEAD:{LIB}") == upstream.pin("v1.1")["commit"]
    assert not any((clone.root / LIB).iterdir())
    clone.run("sync", "lib")
    assert (clone.root / LIB / "new.h").exists() and "update = none" in clone.read(".gitmodules")
    assert clone.git("status", "--porcelain") == ""


def test_a_gitlink_that_moved_alone_is_named_and_undone(app, upstream):
    app.git("update-index", "--cacheinfo", f"160000,{upstream.pin('v1.2')['commit']},{LIB}")
    assert f"the gitlink {LIB} says" in app.run("status", code=1).out
    assert "gpuvendor sync lib" in app.run("bump", "lib", "--to", "v1.1", code=2).err
    app.run("sync")
    assert app.git("status", "--porcelain") == ""


def test_a_broken_gitmodules_is_named(app):
    app.write({".gitmodules": "<<<<<<< ours\n" + app.read(".gitmodules")})
    assert "line 1 in file .gitmodules" in app.run("sync", code=2).err


def test_a_submodule_with_a_broken_repository_is_not_taken_for_the_project(app, upstream):
    (app.root / LIB / ".git").unlink()
    (app.root / LIB / ".git").mkdir()
    app.manifest("lib", {"git": upstream.url}, upstream.pin("v1.1"))
    head = app.git("rev-parse", "HEAD")
    assert LIB in app.run("sync", "--force", code=4).err
    assert app.git("rev-parse", "HEAD") == head


@pytest.mark.parametrize(
    ("other", "same"),
    [
        ("https://host.example/org/lib.git/", True),
        ("https://token@host.example/org/lib", True),
        ("https://ci:p@ss@host.example/org/lib.git", True),
        ("https://host.example/org/lib2", False),
        ("https://host.example@other.example/org/lib", False),
        ("https://other.example/x@host.example/org/lib", False),
    ],
)
def test_credentials_do_not_make_another_address(other, same):
    assert same_url("https://host.example/org/lib", other) == same


def test_a_clone_gets_the_settings_that_git_would_give_it(app, upstream, tmp_path):
    app.manifest("relative", {"git": "../upstream"}, upstream.pin("v1.0"))
    app.manifest("odd", {"git": upstream.url}, upstream.pin("v1.0"), path="a b/#c;d")
    app.settings({"app": APP | {"uses": ["lib", "relative", "odd"]}})
    app.run("sync")
    app.git("config", "--file", ".gitmodules", "submodule.third_party/lib.update", "rebase")
    app.commit()
    ours, gits = clones = [Project(tmp_path / name, init=False) for name in ("ours", "gits")]
    for clone in clones:
        clone.git("clone", "-q", app.root, ".")
        clone.write({".git/config": clone.read(".git/config") + "# no line end"})
        (clone.root / ".git/config").chmod(0o600)
    ours.run("sync")
    gits.git("submodule", "init")
    assert sorted(ours.git("config", "-l").splitlines()) == sorted(gits.git("config", "-l").splitlines())
    assert (ours.root / ".git/config").stat().st_mode & 0o777 == 0o600


def test_a_submodule_that_no_target_uses_is_not_fetched(app, tmp_path):
    private = Upstream(tmp_path / "private")
    private.release("v1.0")
    app.manifest("private", {"git": private.url}, private.pin("v1.0"))
    app.run("sync")
    app.commit()
    shutil.rmtree(private.root)
    app.git("clone", "-q", ".", tmp_path / "clone")
    clone, cold = Project(tmp_path / "clone", init=False), {"GPUVENDOR_CACHE_DIR": str(tmp_path / "cold")}
    assert "not checked out: private" in clone.run("sync", env=cold).err
    clone.run("bump", "lib", "--to", "v1.1", env=cold)
    clone.run("status", env=cold)
    clone.run("sync", "private", env=cold, code=4)


@pytest.mark.parametrize("start", ["git submodule update", "sync", "nothing"])
def test_a_nested_submodule_that_was_never_initialised_stays_out(project, upstream, tmp_path, start):
    private = Upstream(tmp_path / "private")
    private.commit({"private.h": "\n"})
    upstream.git("reset", "-q", "--hard", "v1.1")
    upstream.git("submodule", "-q", "add", private.url, "private")
    upstream.release("v2.0")
    upstream.release("v2.1", {"more.h": "\n"})
    project.with_library(upstream, tag="v2.0").git("clone", "-q", ".", tmp_path / "clone")
    clone, cold = Project(tmp_path / "clone", init=False), {"GPUVENDOR_CACHE_DIR": str(tmp_path / "cold")}
    if start == "git submodule update":  # it could be fetched, and is not
        clone.git("submodule", "-q", "update", "--init")
    else:
        shutil.rmtree(private.root)
    if start != "nothing":
        clone.run("sync", env=cold)
    [change] = clone.run("bump", "lib", "--commit", "--json", env=cold).json["changes"]
    assert change["notes"] == ["both pins are without the nested submodules private"]
    assert (clone.root / LIB / "more.h").exists()
    assert not any((clone.root / LIB / "private").iterdir())
    assert clone.git("status", "--porcelain", "--ignore-submodules=none") == ""
    clone.run("status", env=cold)
