import pytest
import yaml

from tests.support import MAIN, Project

MAKEFILE = """\
app: main.c
\tgit submodule update --init
\tcc -Ithird_party/lib main.c -o app
check:
\t./app
"""


def add_submodule(project, upstream, ref, path="third_party/lib", **settings):
    project.git("submodule", "add", "-q", "--name", f"old-name-{len(path)}", upstream.url, path)
    project.git("-C", path, "checkout", "-q", ref)
    for key, value in settings.items():
        project.git("config", "-f", ".gitmodules", f"submodule.old-name-{len(path)}.{key}", value)
    project.commit()


def test_from_init_to_both_verdicts(project, upstream):
    project.write({"Makefile": MAKEFILE, "main.c": MAIN})
    add_submodule(project, upstream, "v1.0", ignore="dirty", branch="v1.0")
    modules = project.read(".gitmodules")
    project.run("init")
    assert project.git("status", "--porcelain") == "?? gpuvendor.yaml\n?? manifests/"
    assert project.pin() == upstream.pin("v1.0")
    project.commit()
    project.run("status")

    project.run("bump", "lib", code=1)
    project.run("bump", "lib", "--to", "v1.1")
    moved = "M  .gitmodules\nM  manifests/lib.yaml\nM  third_party/lib"
    assert project.git("status", "--porcelain") == moved
    assert project.read(".gitmodules") == modules.replace("v1.0", "v1.1")
    assert project.git("rev-parse", ":third_party/lib") == upstream.pin("v1.1")["commit"]

    project.write({"third_party/lib/lib.h": "edited, where `ignore = dirty` hides it from git\n"})
    assert "edited" in project.run("status", code=1).out


def test_a_clone_without_its_submodules(project, upstream, tmp_path):
    add_submodule(project, upstream, "v1.0")
    project.git("clone", "-q", ".", tmp_path / "clone")
    clone = Project(tmp_path / "clone", init=False)
    assert "Not checked out: lib" in clone.run("init").out
    assert clone.pin() == upstream.pin("v1.0")
    assert not any((clone.root / "third_party/lib").iterdir())
    clone.run("sync")
    clone.run("status")


def test_the_pin_is_the_recorded_commit_whatever_is_checked_out(project, upstream):
    add_submodule(project, upstream, "v1.0")
    project.git("-C", "third_party/lib", "checkout", "-q", "v1.2")
    project.run("init")
    assert project.pin() == upstream.pin("v1.0")


def test_pins_between_tags_and_two_of_one_name(project, upstream):
    between = upstream.commit({"more.h": "\n"})
    upstream.git("tag", "nightly-20240921")
    add_submodule(project, upstream, between, "a/lib", branch="main")
    add_submodule(project, upstream, between, "other/lib")
    project.run("init")
    first, second = (yaml.safe_load(project.read(f"manifests/{name}.yaml")) for name in ("lib", "lib-2"))
    assert (first["path"], first["policy"], first["pin"]) == (
        "a/lib",
        {"branch": "main"},
        {"commit": between},
    )
    assert (second["path"], second.get("policy"), second["pin"]) == ("other/lib", None, {"commit": between})


@pytest.mark.parametrize(("branch", "followed"), [("main", True), ("gone", False)])
def test_a_tracked_branch_is_followed_from_a_commit_that_is_a_tag(project, upstream, branch, followed):
    add_submodule(project, upstream, "v1.2", branch=branch)
    head = upstream.commit()
    assert ("bumps follow release tags" in project.run("init").out) != followed
    assert (head[:12] in project.run("outdated").out) == followed


@pytest.mark.parametrize("checked_out", [True, False])
def test_an_upstream_that_is_gone(project, upstream, checked_out):
    add_submodule(project, upstream, "v1.0")
    pin = upstream.pin("v1.0")
    upstream.root.rename(upstream.root.with_name("moved"))
    if not checked_out:
        project.git("submodule", "deinit", "-q", "--all")
    project.run("init")
    assert project.pin() == (pin if checked_out else {"commit": pin["commit"]})


def test_a_download_that_stands_in_for_the_submodule_moves_with_it(project, upstream):
    fallback = f"FetchContent_Declare(lib GIT_REPOSITORY {upstream.url} GIT_TAG v1.0)\n"
    project.write({"fallback.cmake": fallback})
    add_submodule(project, upstream, "v1.0")
    assert [each["name"] for each in project.run("init", "--json").json["adopted"]] == ["lib"]
    project.run("bump", "lib", "--accept", "there is no build")
    assert project.read("fallback.cmake") == fallback.replace("v1.0)", "v1.2)")


def test_half_a_submodule_is_listed(project, upstream):
    project.write({".gitmodules": f'[submodule "gone"]\npath = gone\nurl = {upstream.url}\n'})
    project.git("update-index", "--add", "--cacheinfo", f"160000,{upstream.pin('v1.0')['commit']},stray")
    reasons = {each["name"]: each["reason"] for each in project.run("init", "--json").json["skipped"]}
    assert "no commit" in reasons["gone"]
    assert "no URL" in reasons["stray"]
