"""No path or link, in the project or upstream, leads a write outside its folder."""

import shutil
import subprocess

import pytest

from tests.support import Folder, Upstream

LIB = "third_party/lib"
BUMP = ("bump", "lib", "--to", "v1.1")


@pytest.fixture
def outside(tmp_path):
    """A folder that must end as it began."""
    folder, files = Folder(tmp_path / "outside"), {"lib.h": "v1.0\n", "a.h": "theirs\n", "config": "# v1.0\n"}
    folder.write(files)
    yield folder.root
    assert {path.name: path.read_text() for path in folder.root.iterdir()} == files


def replace_with_link(path, target):
    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
    path.symlink_to(target)


@pytest.mark.parametrize("path", ["../outside", "/outside", ".git/hooks", "a/../../outside", ".GIT/x", "."])
def test_a_path_in_a_manifest(project, upstream, outside, path):
    project.settings()
    project.manifest("lib", {"git": upstream.url}, upstream.pin("v1.0"), "copy", path=path)
    assert "manifests/lib.yaml" in project.run("sync", "--force", code=2).err


@pytest.mark.parametrize("link", ["third_party", LIB, ".gitmodules", "pins.txt"])
def test_a_link_in_the_project(project, upstream, outside, link):
    project.write({"pins.txt": "v1.0\n"})
    project.with_library(upstream, also_pinned_in=[{"file": "pins.txt", "match": r"(?P<version>v[\d.]+)"}])
    replace_with_link(project.root / link, outside if "third" in link else outside / "config")
    for args in (BUMP, ["sync", "--force"]):
        assert link in project.run(*args, code=2).err
    assert project.pin()["version"] == "v1.0"


def test_a_submodules_name_in_the_project(app, outside):
    shutil.rmtree(app.root / LIB)
    app.write({".gitmodules": app.read(".gitmodules").replace(f'"{LIB}"', '"../../../outside/x"')})
    assert "leads outside" in app.run("sync", code=2).err


@pytest.mark.parametrize("vendor", ["submodule", "copy"])
def test_a_link_in_place_of_a_vendored_folder(project, upstream, outside, vendor):
    upstream.release("v2.0", {"include/a.h": "ours\n", "include/lib.h": "v1.0\n"})
    project.with_library(upstream, vendor, tag="v2.0")
    replace_with_link(project.root / LIB / "include", outside)
    for name in ("third_party/lib.gpuvendor-partial", f"{LIB}/.gpuvendor-partial"):
        (project.root / name).symlink_to(outside / "a.h")
    project.run("sync", "--force")
    assert project.git("status", "--porcelain") == ""


def test_an_upstream_link_that_the_next_release_makes_a_folder(project, upstream, outside):
    upstream.git("reset", "-q", "--hard", "v1.1")
    (upstream.root / "include").symlink_to(outside)
    upstream.release("v2.0")
    (upstream.root / "include").unlink()
    upstream.release("v2.1", {"include/a.h": "ours\n", "include/lib.h": "v1.0\n"})
    project.with_library(upstream, tag="v2.0")
    for tag in ("v2.1", "v2.0"):
        project.run("bump", "lib", "--to", tag, "--commit")
        assert project.git("status", "--porcelain") == ""
    project.manifest("copied", {"git": upstream.url}, upstream.pin("v2.0"), "copy")
    assert "leads outside" in project.run("sync", code=2).err


def tree(upstream, *entries):
    """Git's own commands would refuse these trees."""
    data = b"".join(f"{mode} {name}\0".encode() + bytes.fromhex(target) for mode, name, target in entries)
    return stored(upstream, "tree", data)


def stored(upstream, kind, data):
    argv = ["git", "hash-object", "-w", "--stdin", "--literally", "-t", kind]
    return subprocess.check_output(argv, cwd=upstream.root, input=data).decode().strip()


def odd_trees(upstream, inner, outside):
    folder = tree(upstream, ("100644", "a.h", stored(upstream, "blob", b"ours\n")))
    link = ("120000", "x", stored(upstream, "blob", bytes(outside)))
    gitlink = ("160000", "x", inner.release("v1", {"a.h": "ours\n"}))

    def modules(name, url=inner.url):
        text = f'[submodule "{name}"]\npath = x\nurl = {url}\n'
        return "100644", ".gitmodules", stored(upstream, "blob", text.encode())

    return {
        "parent": [("40000", "..", folder)],
        "git folder": [("40000", ".git", folder)],
        "link and folder": [link, ("40000", "x", folder)],
        "link and submodule": [modules("x"), gitlink, link],
        "submodule name": [modules("../" * 12 + str(outside)), gitlink],
        "option as address": [modules("x", "--upload-pack=false"), gitlink],
    }


@pytest.mark.parametrize("vendor", ["submodule", "copy"])
def test_an_upstream_tree_that_git_would_not_make(project, upstream, outside, tmp_path, vendor):
    project.settings()
    for name, entries in odd_trees(upstream, Upstream(tmp_path / "inner"), outside).items():
        commit = upstream.git("commit-tree", "-m", name, tree(upstream, *entries))
        project.manifest("lib", {"git": upstream.url}, {"commit": commit}, vendor)
        run = project.run("sync", code=None)
        assert run.code == 2 or (run.code == 0 and "link" in name), (name, run.err)
        shutil.rmtree(project.root / "third_party", ignore_errors=True)
        assert not (project.root / "a.h").exists()
