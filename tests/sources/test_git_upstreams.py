"""What git upstreams do that has tripped other tools up."""

import pytest

from tests.sources.upstreams import Forge
from tests.support import Upstream, serving

MODES = ["submodule", "copy", "cache"]
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * 64}\nsize 12345\n"


def test_an_annotated_tag_pins_its_commit_and_later_commits_are_left(project, upstream):
    commit = upstream.release("v2.0", annotated=True)
    upstream.commit({"lib.h": "unreleased\n"})
    project.vendored({"git": upstream.url}, upstream.pin("v1.0"), "submodule").run("bump", "lib")
    assert project.pin() == {"version": "v2.0", "commit": commit}
    assert commit in project.git("ls-files", "--stage", "third_party/lib")
    assert project.run("bump", "lib", "--json").json["verdict"] == "up-to-date"


def test_a_moved_tag_is_reported_and_the_pin_stays(project, upstream, cold):
    pin = upstream.pin("v1.2")
    project.vendored({"git": upstream.url}, pin, "cache")
    moved = upstream.commit({"lib.h": "other\n"})
    upstream.git("tag", "-f", "v1.2")
    for command in (["outdated"], ["bump", "lib"], ["bump", "lib", "--to", "v1.2"]):
        said = "".join(project.run(*command).out.split())
        assert pin["commit"] in said
        assert moved in said
    project.run("sync", env=cold)
    assert (project.pin(), project.read("third_party/lib/lib.h")) == (pin, "#define ANSWER 41\n")


@pytest.mark.parametrize("vendor", ["submodule", "copy"])
def test_an_orphaned_pin_is_reported_and_can_be_left(project, upstream, vendor, cold):
    project.vendored({"git": upstream.url}, {"commit": upstream.commit({"lost": "\n"})}, vendor)
    upstream.git("reset", "--hard", "v1.2")
    upstream.release("v1.3")
    upstream.git("reflog", "expire", "--expire=now", "--all")
    upstream.git("gc", "--quiet", "--prune=now")
    newest, notes = project.newest()
    assert newest is None
    assert "a force-push may have orphaned it; move on with --to" in notes
    if vendor == "copy":
        assert "has no commit" in project.refuses("bump", "lib", "--to", "v1.3", env=cold)
    run = project.run("bump", "lib", "--to", "v1.3", env=cold if vendor == "submodule" else None)
    assert "orphaned" in run.out
    assert project.pin() == upstream.pin("v1.3")


@pytest.mark.parametrize("vendor", ["submodule", "copy"])
def test_a_server_that_sends_no_commit_by_its_hash(project, upstream, tmp_path, vendor):
    between = upstream.commit({"lib.h": "between\n"})
    upstream.release("v1.3", {"lib.h": "later\n"})
    with serving(tmp_path, Forge) as server:
        project.vendored({"git": f"{server}/upstream"}, {"commit": between}, vendor)
        assert project.newest()[0] == "v1.3"
    assert project.read("third_party/lib/lib.h") == "between\n"


@pytest.mark.parametrize("vendor", MODES)
def test_nested_submodules_with_relative_urls(project, upstream, tmp_path, vendor):
    Upstream(tmp_path / "group/innermost").commit({"deep.h": "deep\n"})
    inner = Upstream(tmp_path / "group/inner")
    for outer, url in ((inner, "../innermost"), (upstream, "../group/inner")):
        outer.git("submodule", "add", url, "sub")
        outer.release("v2.0")
    project.git("remote", "add", "origin", (tmp_path / "project.git").as_uri())
    project.vendored({"git": "../upstream"}, upstream.pin("v1.0"), vendor).run("bump", "lib")
    assert project.read("third_party/lib/sub/sub/deep.h") == "deep\n"
    project.run("status")


@pytest.mark.parametrize("vendor", MODES)
def test_lfs_pointers_are_refused(project, upstream, vendor):
    upstream.release("v2.0", {"table.bin": POINTER, ".gitattributes": "*.bin filter=lfs -text\n"})
    project.vendored({"git": upstream.url}, upstream.pin("v1.0"), vendor)
    assert "keeps table.bin in Git LFS" in project.refuses("bump", "lib")


@pytest.mark.parametrize("vendor", MODES)
def test_a_first_sync_refuses_lfs_pointers_too(project, upstream, vendor):
    upstream.release("v2.0", {"table.bin": POINTER, ".gitattributes": "*.bin filter=lfs -text\n"})
    project.manifest("lib", {"git": upstream.url}, upstream.pin("v2.0"), vendor)
    assert "keeps table.bin in Git LFS" in project.refuses("sync")


@pytest.mark.parametrize("vendor", MODES)
def test_the_run_after_a_failed_first_fetch_works(project, upstream, tmp_path, vendor):
    project.manifest("lib", {"git": upstream.url}, upstream.pin("v1.0"), vendor)
    away = upstream.root.rename(tmp_path / "away")
    assert "cannot reach" in project.refuses("sync", code=4)
    away.rename(upstream.root)
    project.run("sync")
    project.run("status")


@pytest.mark.parametrize("vendor", ["copy", "cache"])
def test_include_takes_its_files_and_the_licences(project, upstream, vendor):
    files = {"include/a/b.h": "b\n", "tests/include/c.h": "c\n", "table.bin": POINTER, "EULA.txt": "terms\n"}
    upstream.release("v2.0", files)
    upstream.release("v2.1", {"include/a/b.h": None, "include/d.h": "d\n"})
    upstream.release("v3.0", {"include/d.h": None})
    project.vendored({"git": upstream.url}, upstream.pin("v2.0"), vendor, include=["include/**"])
    assert project.files() == ["EULA.txt", "LICENSE", "include/a/b.h"]
    project.run("bump", "lib", "--to", "v2.1")
    assert project.files() == ["EULA.txt", "LICENSE", "include/d.h"]
    assert bool(project.git("ls-files", "third_party")) == (vendor == "copy")
    assert "lib v3.0 has no file that matches include/**" in project.refuses("bump", "lib")


def test_offline_uses_what_earlier_runs_fetched(project, upstream, tmp_path, cold):
    project.vendored({"git": upstream.url}, upstream.pin("v1.0"), "cache")
    project.run("bump", "lib", "--to", "v1.1", "--dry-run")
    upstream.root.rename(tmp_path / "away")
    assert project.newest("--offline")[0] == "v1.2"
    assert "--offline is set" in project.refuses("bump", "lib", "--offline", code=4)
    assert "--offline is set" in project.refuses("outdated", "--offline", code=4, env=cold)
    project.run("bump", "lib", "--to", "v1.1", "--offline")
    assert "new.h" in project.files()


def test_only_the_pin_s_bytes_change_in_a_bump(project, upstream):
    def saved(version, commit):
        lines = [
            "\ufeff---",
            "# ours",
            "format: 1",
            f"source: {{git: {upstream.url}}}",
            "vendor: cache",
            "pin:",
        ]
        return "\r\n".join([*lines, f'    version: "{version}"  # né', f"    commit:   {commit}"])

    project.commit({"manifests/lib.yml": saved(**upstream.pin("v1.0"))})
    project.run("bump", "lib")
    assert project.read("manifests/lib.yml") == saved(**upstream.pin("v1.2"))


def test_the_log_of_an_upstream_that_filters_as_github_does(project, upstream):
    upstream.git("config", "uploadpack.allowFilter", "true")
    project.vendored({"git": upstream.url}, upstream.pin("v1.0"), "cache")
    [change] = project.run("bump", "lib", "--json").json["changes"]
    assert [line.partition(" ")[2] for line in change["log"]] == ["Release v1.2", "Release v1.1"]


@pytest.mark.parametrize("filters", ["true", "false"])
def test_the_log_of_a_mirror_that_is_itself_shallow(project, upstream, tmp_path, filters):
    mirror = tmp_path / "mirror.git"
    upstream.git("clone", "-q", "--bare", "--depth=2", upstream.url, mirror)
    upstream.git("-C", mirror, "config", "uploadpack.allowFilter", filters)
    project.vendored({"git": mirror.as_uri()}, upstream.pin("v1.1"), "cache")
    [change] = project.run("bump", "lib", "--json").json["changes"]
    assert [line.partition(" ")[2] for line in change["log"]] == ["Release v1.2"]
    upstream.git("-C", mirror, "fetch", "-q", "--depth=1", upstream.url, "tag", "v1.0")
    [change] = project.run("compare", "lib", "v1.0", "v1.2", "--json").json["changes"]
    assert change["notes"] == ["no upstream log: upstream is a shallow clone"]


@pytest.mark.parametrize("whole", [False, True])
def test_git_describe_names_the_release_in_trials_and_in_the_checkout(project, upstream, tmp_path, whole):
    upstream.release("v2.0", annotated=True)
    if whole:
        project.git("submodule", "add", "-q", upstream.url, "third_party/lib")
    project.vendored({"git": upstream.url}, upstream.pin("v2.0"), "submodule")
    upstream.release("v2.1", {"lib.h": "2.1"}, annotated=True)
    between = upstream.commit({"lib.h": "later"})
    upstream.release("v2.2", {"lib.h": "2.2"}, annotated=True)
    describe = f"git -C third_party/lib describe --dirty >> '{tmp_path}/described'"
    target = {"uses": ["lib"], "build": {"run": describe}, "smoke": {"run": "cat third_party/lib/lib.h"}}
    project.settings({"app": target})
    project.run("bump", "lib", "--to", "v2.1")
    assert project.git("-C", "third_party/lib", "describe") == "v2.1"
    for ref in (between, "v2.2"):
        project.run("bump", "lib", "--to", ref, "--dry-run")
    assert set((tmp_path / "described").read_text().split()) == {
        "v2.0",
        "v2.1",
        f"v2.1-1-g{between[:7]}",
        "v2.2",
    }


def test_an_upstream_with_sha256_commits_has_a_log(project, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("GIT_DEFAULT_HASH", "sha256")
        upstream = Upstream(tmp_path / "sha256")
    for tag in ("v1.0", "v1.1"):
        upstream.release(tag, {"lib.h": tag})
    project.vendored({"git": upstream.url}, upstream.pin("v1.0"), "cache")
    assert project.run("bump", "lib", "--json").json["changes"][0]["commits"] == 1


def test_only_the_listed_submodules_are_fetched(project, upstream, tmp_path):
    for name in ("public", "private"):
        inner = Upstream(tmp_path / name)
        inner.commit({"inner.h": name})
        upstream.git("submodule", "add", inner.url, f"{name}/code")
    upstream.release("v2.0")
    (tmp_path / "private").rename(tmp_path / "gone")
    project.settings()
    for listed in ([], ["public"]):
        path = f"copy{len(listed)}"
        project.manifest(
            "lib", {"git": upstream.url}, upstream.pin("v2.0"), "copy", path=path, submodules=listed
        )
        project.run("sync")
        assert [file.read_text() for file in (project.root / path).rglob("inner.h")] == listed
