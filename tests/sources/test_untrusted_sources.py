"""Archives, patches and repositories that would write outside their folder, or run code."""

import tarfile
import zipfile

import pytest

from gpuvendor.sources import archives
from tests.sources.upstreams import member, tarball


def link(name, target, kind=tarfile.SYMTYPE):
    return member(name, type=kind, linkname=str(target))


@pytest.fixture
def outside(tmp_path):
    """A folder that must stay as it is."""
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/kept").write_text("kept")
    yield tmp_path / "outside"
    assert {path.name: path.read_text() for path in (tmp_path / "outside").iterdir()} == {"kept": "kept"}


def pin_archive(project, path, **more):
    project.manifest("lib", {"url": path.as_uri()}, {"version": "1"}, "copy", **more)


TARS = {
    "climbs": (lambda out: [member("../" * 12 + f"{out}/new")], "leads outside"),
    "absolute": (lambda out: [member(f"{out}/new")], "leads outside"),
    "through a link": (lambda out: [link("a", out), member("a/kept")], "cannot be unpacked"),
    "onto a link": (lambda out: [link("a", out / "kept"), member("a")], "cannot be unpacked"),
    "link below a link": (lambda out: [link("a", out), link("a/new", "x")], "cannot be unpacked"),
    "hard link": (lambda out: [link("a", out / "kept", tarfile.LNKTYPE)], "leads outside"),
    "stray link": (lambda out: [link("a", out)], "holds the link a, which leads outside"),
    "chain of links": (lambda out: [link("a", "."), link("b", "a/..")], "holds the link b"),
    "pipe": (lambda out: [member("a", type=tarfile.FIFOTYPE)], "a device or a pipe"),
    "long name": (lambda out: [member("a" * 300)], "cannot be unpacked"),
    "deep": (lambda out: [member("a/" * 200 + "b")], "100 levels"),
    "large header": (lambda out: [member("a", pax_headers={"comment": "a" * 10**6})], "64 KiB"),
}


@pytest.mark.parametrize(("members", "told"), TARS.values(), ids=TARS)
def test_a_tar_stays_in_its_folder(project, tmp_path, outside, members, told):
    pin_archive(project, tarball(tmp_path / "lib.tar.gz", {"lib.h": ""}, *members(outside)))
    assert told in project.refuses("sync")


@pytest.mark.parametrize(
    ("name", "told"),
    [("../" * 12 + "{}/new", "leads outside"), ("a/kept", "cannot be unpacked"), ("b", "link a")],
)
def test_a_zip_stays_in_its_folder(project, tmp_path, outside, name, told):
    with zipfile.ZipFile(tmp_path / "lib.zip", "w") as zipped:
        symlink = zipfile.ZipInfo("a")
        symlink.external_attr = 0o120777 << 16
        zipped.writestr(symlink, str(outside))
        zipped.writestr(name.format(outside), "")
    pin_archive(project, tmp_path / "lib.zip")
    assert told in project.refuses("sync")


def test_honest_links_and_modes_are_kept_and_git_s_files_are_not(project, tmp_path, outside):
    members = [member("bin/run", mode=0o4777, size=3), link("bin/same", "bin/run", tarfile.LNKTYPE)]
    members += [link("bin/alias", "../bin/run"), link("stray", outside)]
    pin_archive(project, tarball(tmp_path / "lib.tar", {"bin/.git/config": ""}, *members), include=["bin"])
    project.run("sync")
    assert project.files() == ["bin/alias", "bin/run", "bin/same"]
    assert project.read("third_party/lib/bin/same") == project.read("third_party/lib/bin/alias") == "\0" * 3
    assert (project.root / "third_party/lib/bin/run").stat().st_mode & 0o4100 == 0o100


def test_a_size_past_the_limit_is_refused_from_its_header(project, tmp_path):
    (tmp_path / "lib.tar").write_bytes(member("a", size=1 << 40).tobuf())
    pin_archive(project, tmp_path / "lib.tar")
    assert "unpacks to more than the limit of 256 MiB" in project.refuses("sync")


def test_too_many_files(project, tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "COUNT_LIMIT", 50)
    pin_archive(project, tarball(tmp_path / "lib.tar.gz", dict.fromkeys(map(str, range(51)), "")))
    assert "past the limit of 50 files" in project.refuses("sync")


@pytest.mark.parametrize("suffix", ["gz", "xz", "bz2"])
@pytest.mark.parametrize("lost", [4, 60])
def test_an_archive_that_lacks_its_end(project, tmp_path, suffix, lost):
    path = tarball(tmp_path / f"lib.tar.{suffix}", {"lib.h": "text"})
    path.write_bytes(path.read_bytes()[:-lost])
    pin_archive(project, path)
    assert "not a complete zip or tar archive" in project.refuses("sync", code=4)


def adding(name, line, mode="100644"):
    header = f"diff --git a/{name} b/{name}\nnew file mode {mode}\n--- /dev/null\n+++ b/{name}\n"
    return f"{header}@@ -0,0 +1 @@\n+{line}\n\\ No newline at end of file\n"


PATCHES = {
    "climbs": lambda out: adding("../" * 12 + f"{out}/new"[1:], "x"),
    "git's files": lambda out: adding(".git/hooks/post-checkout", "x"),
    "stray link": lambda out: adding("a", out, "120000"),
    "through a link": lambda out: adding("a", out, "120000") + adding("a/new", "x"),
    "no patch": lambda out: "<html>",
}


@pytest.mark.parametrize("text", PATCHES.values(), ids=PATCHES)
def test_a_patch_stays_in_its_folder(project, upstream, outside, text):
    project.write({"fix.patch": text(outside)})
    project.manifest("lib", {"git": upstream.url}, upstream.pin("v1.0"), "copy", patches=["fix.patch"])
    assert "fix.patch" in project.refuses("sync")


def test_no_file_is_written_through_a_link_in_the_project(project, upstream, outside):
    for name in ("patches", "cmake"):
        (project.root / name).symlink_to(outside)
    project.vendored({"git": upstream.url}, upstream.pin("v1.0")).write({"third_party/lib/lib.h": "ours"})
    assert "leads outside" in project.refuses("patch", "lib")
    others = [{"file": "cmake/kept", "match": "(?P<version>.+)"}]
    project.manifest(
        "lib", {"git": upstream.url}, upstream.pin("v1.0"), "cache", path=None, also_pinned_in=others
    )
    assert "leads outside" in project.refuses("sync")


def test_a_folder_that_was_a_link_in_the_old_version(project, upstream, outside):
    (upstream.root / "a").symlink_to(outside)
    upstream.release("v2.0")
    (upstream.root / "a").unlink()
    upstream.release("v2.1", {"a/kept": "theirs"})
    project.vendored({"git": upstream.url}, upstream.pin("v2.0"), "submodule").run("bump", "lib")
    assert project.read("third_party/lib/a/kept") == "theirs"


def test_a_ref_is_never_an_option(project, upstream, outside):
    option = f"--output={outside}/new"
    upstream.git("update-ref", f"refs/tags/{option}", "v1.2")
    project.vendored({"git": upstream.url}, upstream.pin("v1.0"))
    assert "has no tag, branch or commit" in project.refuses("bump", "lib", f"--to={option}")


@pytest.mark.parametrize("vendor", ["submodule", "copy"])
def test_status_outdated_and_sync_run_no_upstream_code(project, upstream, outside, vendor):
    script = f"#!/bin/sh\ntouch {outside}/ran\n"
    hooks = [
        f"{folder}/{name}"
        for folder in (".githooks", ".git/hooks")
        for name in ("post-checkout", "post-index-change")
    ]
    upstream.write(dict.fromkeys(hooks, script))
    for hook in hooks[:2]:
        (upstream.root / hook).chmod(0o755)
    upstream.release("v2.0", {"setup.py": f"open('{outside}/ran', 'w')"})
    project.git("config", "--global", "core.hooksPath", ".githooks")  # found in whichever tree git works in
    project.manifest("lib", {"git": upstream.url}, upstream.pin("v1.0"), vendor)
    project.run("sync")
    for tag in ("v2.0", "v1.0"):
        project.manifest("lib", {"git": upstream.url}, upstream.pin(tag), vendor)
        for command in ("sync", "status", "outdated"):
            project.run(command)


def test_an_address_that_is_a_command_is_not_run(project, upstream, outside, monkeypatch):
    monkeypatch.delenv("GIT_ALLOW_PROTOCOL")
    project.manifest("lib", {"git": f"ext::touch {outside}/ran"}, upstream.pin("v1.0"), "copy")
    for command in ("sync", "outdated"):
        assert "not allowed" in project.refuses(command, code=4)
