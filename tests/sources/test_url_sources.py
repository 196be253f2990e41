"""Archives, and the files that state their versions and hashes."""

import hashlib
import shutil

import pytest

from gpuvendor.system import trees
from tests.sources.upstreams import Forge, History, tarball
from tests.support import Folder, serving

ROW = r"^lib;[^;]*/v(?P<version>[0-9.]+)/lib-(?P<version2>[0-9.]+)\.tar\.gz;(?P<sha1>\w+);(?P<sha256>\w+)$"
STATED = [{"file": "deps.txt", "match": ROW}]


class Site:
    def __init__(self, root, server):
        self.root, self.server = root, server
        self.source = {"url": server + "/v{version}/lib-{version}.tar.gz"}

    def path(self, version):
        return self.root / f"v{version}/lib-{version}.tar.gz"

    def release(self, version, header=None, made_at=0):
        files = {f"lib-{version}/lib.h": header or version, f"lib-{version}/LICENSE": "MIT"}
        return tarball(self.path(version), files, made_at=made_at)

    def row(self, version):
        sha1, sha256 = (hashlib.new(kind, self.path(version).read_bytes()) for kind in ("sha1", "sha256"))
        address = self.source["url"].format(version=version)
        return f"\ufeff# deps\r\nlib;{address};{sha1.hexdigest().upper()};{sha256.hexdigest()}\r\n"


@pytest.fixture
def site(tmp_path):
    with serving(tmp_path / "site", Forge) as server:
        made = Site(tmp_path / "site", server)
        for version in ("1.0", "1.9", "1.10", "2.0rc1"):
            made.release(version)
        yield made


@pytest.fixture
def lib(project, site):
    """At 1.9, with its digest."""
    project.write({"deps.txt": site.row("1.0")})
    project.vendored(site.source, {"version": "1.0"}, also_pinned_in=STATED).run(
        "bump", "lib", "--to", "v1.9"
    )
    project.commit()
    return project


def test_a_bump_moves_the_files_the_versions_and_the_hashes(lib, site):
    lib.run("bump", "lib", "--commit")
    assert lib.files() == ["LICENSE", "lib.h"]
    assert lib.read("third_party/lib/lib.h") == lib.pin()["version"] == "1.10"
    assert lib.read("deps.txt") == site.row("1.10")
    assert lib.git("status", "--porcelain") == ""
    lib.run("status")


def test_an_archive_made_anew_is_told_from_changed_content(lib, site, cold, tmp_path):
    site.release("1.9", made_at=1)
    assert "repacked the same files" in lib.run("status", code=1, env=cold).out
    lib.run("sync", env=cold)
    lib.run("sync")  # with the cache that saw the first archive
    assert lib.read("deps.txt") == site.row("1.9")
    site.release("1.9", "changed")
    assert "pin.digest" in lib.refuses("sync", env={"GPUVENDOR_CACHE_DIR": tmp_path / "third"})


def test_without_a_digest_a_stated_hash_is_never_overwritten(project, site):
    project.write({"deps.txt": site.row("1.0")})
    project.manifest("lib", site.source, {"version": "1.0"}, "copy", also_pinned_in=STATED)
    site.release("1.0", "changed")
    assert "deps.txt:2: the sha1 of lib 1.0 is" in project.refuses("sync")


def test_an_unknown_version_or_a_page_that_is_no_archive(lib, site):
    assert "the server answered 404" in lib.refuses("bump", "lib", "--to", "7")
    site.path("1.10").write_text("<html>Sign in to the network</html>")
    assert "not a complete zip or tar archive" in lib.refuses("bump", "lib", code=4)
    tarball(site.path("1.10"), {})
    assert "holds no files" in lib.refuses("bump", "lib")


def test_offline(lib, cold):
    (lib.root / "third_party/lib/lib.h").unlink()
    assert "--offline is set" in lib.refuses("sync", "--offline", code=4, env=cold)
    lib.run("sync", "--offline")
    assert lib.read("third_party/lib/lib.h") == "1.9"


def test_a_forge_s_archives_are_listed_and_dated_by_its_tags(project, site):
    History(site.root / "group/lib").grow(
        ("main", None, 99, "v1.0 v1.1 nightly"), ("main", "main", 1, "v1.2")
    )
    source = {"url": site.server + "/group/lib/archive/refs/tags/v{version}.zip"}
    project.manifest("lib", source, {"version": "1.0"}, "cache", policy={"min_age": "1w"})
    assert project.newest()[0] == "1.1"


def test_other_archives_are_dated_by_their_server(project, site):
    project.manifest("lib", site.source, {"version": "1.0"}, "cache", policy={"min_age": "1w"})
    assert project.newest() == (None, "passed over 1.10 and 1 more: younger than policy.min_age (1w)")


def test_every_format_gives_the_same_digest(project, tmp_path):
    (tmp_path / "made/lib/bin").mkdir(parents=True)
    (tmp_path / "made/lib/bin/lib.so").write_text("é")
    digests = []
    for form, suffix in {"zip": "zip", "tar": "tar", "gztar": "tar.gz", "xztar": "tar.xz"}.items():
        for version in "12":
            shutil.make_archive(str(tmp_path / f"lib-{version}"), form, tmp_path / "made")
        project.manifest(
            "lib", {"url": f"{tmp_path.as_uri()}/lib-{{version}}.{suffix}"}, {"version": "1"}, "cache"
        )
        project.run("bump", "lib")
        digests.append(project.pin()["digest"])
    assert len(set(digests)) == 1
    assert project.files() == ["bin/lib.so"]


def test_an_archive_from_a_mac_is_a_clean_one_unless_its_digest_says_otherwise(project, tmp_path, cold):
    clean = {"lib/lib.h": "1"}
    packed = clean | {"._lib": "x", "lib/._lib.h": "x", "__MACOSX/lib/._lib.h": "x", "lib/.DS_Store": "x"}
    for version, files in (("1.0", clean), ("1.1", clean), ("1.2", packed)):
        tarball(tmp_path / f"lib-{version}.tar", files)
    source = {"url": tmp_path.as_uri() + "/lib-{version}.tar"}
    project.vendored(source, {"version": "1.0"}).run("bump", "lib", "--to", "1.1")
    digest = project.pin()["digest"]
    project.run("bump", "lib")
    assert (project.pin(), project.files()) == ({"digest": digest, "version": "1.2"}, ["lib.h"])

    Folder(tmp_path / "as-packed").write(packed)
    project.manifest(
        "lib", source, {"version": "1.2", "digest": trees.digest(trees.scan(tmp_path / "as-packed"))}, "copy"
    )
    project.run("sync", env=cold)
    assert project.files() == sorted(packed)
