"""`verify`, wherever the pin was moved."""

import hashlib
import re
import shlex
import shutil

import pytest

from tests.pull_requests import TAG, PullRequest, cmake
from tests.support import wheel

BREAK = "--- a/lib.h\n+++ b/lib.h\n@@ -1 +1 @@\n-#define ANSWER 42\n+#define ANSWER {}\n"


def test_with_no_pin_changed_nothing_is_built_or_fetched(pull, upstream, tmp_path, monkeypatch):
    pull.base(also_pinned_in=[TAG]).edit(policy={"allow": "<2"})
    pull.propose({"main.c": "no longer C", "deps.cmake": "# a comment\n" + pull.read("deps.cmake")})
    shutil.rmtree(upstream.root)
    monkeypatch.setenv("GPUVENDOR_CACHE_DIR", str(tmp_path / "empty"))
    assert pull.verify(0).verdict == "up-to-date"
    assert not list((tmp_path / "empty").glob("[ts]*/*"))
    assert "not a commit" in pull.run("verify", "--base", "origin/mian", code=2).err


def test_a_whole_bump_is_judged_and_nothing_changes(pull):
    pull.base().run("bump", "lib", "--to", "v1.2", "--accept", "to see", "--commit")
    before, run = pull.snapshot(), pull.verify(1)
    assert (run.moves, run.notes, pull.snapshot()) == ([("lib", "v1.0", "v1.2")], "", before)
    pull.run(*shlex.split(run.findings("regressed")[0]["reproduce"])[1:], code=1)


@pytest.mark.parametrize(("vendor", "place"), [("submodule", "gitlink"), ("copy", "tag"), ("cache", "tag")])
def test_a_bots_move_is_judged_and_the_advice_brings_the_manifest_along(pull, vendor, place):
    pull.base(vendor, **({"also_pinned_in": [TAG]} if place == "tag" else {})).git("tag", "base")
    for tag, code in (("v1.2", 1), ("v1.1", 0)):
        pull.link(tag) if place == "gitlink" else pull.write(cmake(tag))
        pull.propose()
        run = pull.verify(code, base="base")
        assert run.moves == [("lib", "v1.0", tag)]
    pull.run(*shlex.split(re.search("bring it along with `gpuvendor (.*?)`", run.notes)[1]), "--commit")
    pull.run("status")
    assert (pull.pin()["version"], pull.verify(0, base="base").notes) == ("v1.1", "")


def test_a_place_that_is_left_behind_is_excused_only_in_a_change_of_pins_alone(pull):
    pull.base(also_pinned_in=[TAG]).propose(cmake("v1.1"))
    assert "the gitlink" in pull.verify(0).notes
    pull.propose({"main.c": '#include "new.h"\n' + pull.read("main.c")})  # builds only once the gitlink moves
    assert "the gitlink" in pull.verify(3, base="HEAD~2").reason
    pull.link("v1.2")
    assert "several versions" in pull.run("verify", "--base", "HEAD~2", code=2).err


@pytest.mark.parametrize("vendor", ["submodule", "copy"])
def test_a_manifest_that_moved_alone_is_not_safe(pull, upstream, vendor):
    pull.base(vendor).edit(pin=upstream.pin("v1.1"))
    assert "gpuvendor sync lib" in pull.verify(3, base="HEAD").reason


def test_a_version_is_held_to_its_commit(pull, upstream):
    pull.base("cache").edit(pin=upstream.pin("v1.0") | {"version": "v1.2"})
    assert pull.verify(1, base="HEAD").moves == [("lib", "v1.0", "v1.2")]
    pull.edit(pin=upstream.pin("v1.1") | {"version": "v1.2"})
    assert upstream.pin("v1.2")["commit"] in pull.verify(3, base="HEAD").reason


def test_a_wheels_version_is_held_to_its_digest(pull, tmp_path, monkeypatch):
    for version, answer in (("1.0", 42), ("1.1", "(42)")):
        wheel(tmp_path / "wheels", "lib", version, {"lib.h": f"#define ANSWER {answer}\n"})
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path / "wheels"))
    digest = "sha256:" + "0" * 64
    pull.base("cache").edit(source={"pypi": "lib"}, pin={"version": "1.0", "digest": digest})
    digest = re.search(r"sha256:\w+", pull.run("verify", "--base", "HEAD", code=2).err)[0]
    pull.edit(pin={"version": "1.0", "digest": digest})
    pull.propose()
    pull.edit(pin={"version": "1.1", "digest": digest})
    run = pull.verify(3, base="HEAD")
    assert (run.moves, "pin.digest" in run.reason) == ([("lib", "1.0", "1.1")], True)


def test_an_archives_hash_must_move_with_its_version(pull, upstream, tmp_path):
    def declared(version, hashed):
        sha256 = hashlib.sha256((tmp_path / f"lib-{hashed}.tar").read_bytes()).hexdigest()
        return {"deps.cmake": f"URL lib-{version}.tar SHA256={sha256}\n"}

    for version in ("1.0", "1.1"):
        upstream.git("archive", "--prefix=lib/", "-o", tmp_path / f"lib-{version}.tar", f"v{version}")
    other = {"file": "deps.cmake", "match": r"lib-(?P<version>\S+)\.tar SHA256=(?P<sha256>\w+)"}
    source = {"url": f"{tmp_path.as_uri()}/lib-{{version}}.tar"}
    pull.base("cache").edit(source=source, pin={"version": "1.0"}, also_pinned_in=[other])
    pull.propose(declared("1.0", "1.0"))
    for version, hashed, code in (("1.1", "1.0", 3), ("1.0", "1.1", 3), ("1.1", "1.1", 0)):
        pull.write(declared(version, hashed))
        assert ("sha256" in pull.verify(code, base="HEAD").reason) == bool(code)


def test_a_number_from_a_tag_with_a_prefix_is_found(pull, upstream):
    for version in ("1.0", "1.2"):
        upstream.git("tag", f"rocm-{version}", f"v{version}")
    pull.write(cmake("rocm-1.0"))
    pull.base("cache", tag="rocm-1.0", also_pinned_in=[TAG | {"match": r"rocm-(?P<version>[\d.]+)"}])
    pull.propose(cmake("rocm-1.2"))
    assert pull.verify(1).moves == [("lib", "rocm-1.0", "rocm-1.2")]


def test_a_pin_that_moves_as_its_pattern_goes_is_still_judged(pull):
    pull.base("cache", also_pinned_in=[TAG]).write({"deps.cmake": "GIT_TAG\tv1.2\n"})
    assert "nothing in deps.cmake matches" in pull.run("verify", "--base", "HEAD", code=2).err
    pull.edit(also_pinned_in=None)
    pull.propose(cmake("v1.2"))
    assert pull.verify(1).moves == [("lib", "v1.0", "v1.2")]


def test_patches_and_include_are_part_of_a_pin(pull):
    pull.write({"fix.patch": BREAK.format("(42)")})
    pull.base("cache", patches=["fix.patch"]).write({"fix.patch": BREAK.format(41)})
    pull.verify(1, base="HEAD")
    pull.write({"fix.patch": BREAK.format("(42)").replace("\n", "\r\n")})
    assert pull.verify(0, base="HEAD").verdict == "up-to-date"
    pull.edit(patches=None, include=["cost"])
    assert pull.verify(1, base="HEAD").findings("regressed", "build")
    pull.edit(patches=["fix.patch"], include=None, pin=pull.upstream.pin("v1.1"))
    assert "fix.patch conflicts" in pull.verify(3, base="HEAD").reason


def test_another_source_is_judged_though_the_version_is_the_same(pull, upstream, tmp_path):
    for name, tag in (("ours", "v1.0"), ("theirs", "v1.2")):
        upstream.git("archive", "--prefix=lib/", "-o", tmp_path / f"{name}-1.0.tar", tag)
    pull.base("cache").edit(
        source={"url": f"{tmp_path.as_uri()}/ours-{{version}}.tar"}, pin={"version": "1.0"}
    )
    pull.propose()
    pull.edit(source={"url": f"{tmp_path.as_uri()}/theirs-{{version}}.tar"})
    pull.verify(1, base="HEAD")


def test_an_edit_to_a_copy_is_not_up_to_date_and_its_loss_is_a_regression(pull):
    pull.base("copy", tag="v1.2").write({"third_party/lib/extra.h": "\n"})
    assert "extra.h" in pull.verify(3, base="HEAD").reason
    pull.propose({"third_party/lib/extra.h": None, "third_party/lib/lib.h": "#define ANSWER 42\n"})
    assert "gpuvendor patch lib" in pull.verify(3).reason
    pull.run("sync", "--force")
    assert pull.verify(1, base="HEAD").findings("regressed", "smoke")


def test_a_manifest_that_catches_up_with_its_gitlink_moves_nothing(pull, upstream):
    pull.base().link("v1.1")
    pull.propose()
    pull.link("v1.2")
    assert pull.verify(1, base="HEAD").moves == [("lib", "v1.1", "v1.2")]
    pull.link("v1.1")
    pull.edit(pin=upstream.pin("v1.1"))
    assert pull.verify(0, base="HEAD").verdict == "up-to-date"


def test_the_old_pin_is_that_of_the_place_that_moved(pull, upstream):
    pull.base(also_pinned_in=[TAG]).propose(cmake("v1.2"))
    pull.link("v1.2")
    pull.edit(pin=upstream.pin("v1.2"))
    assert pull.verify(1, base="HEAD").moves == [("lib", "v1.0", "v1.2")]


def test_a_checkout_that_is_not_staged_is_named(pull, upstream):
    pull.base().git("-C", "third_party/lib", "fetch", "-q", "origin", "v1.2")
    pull.git("-C", "third_party/lib", "checkout", "-q", "FETCH_HEAD")
    assert "once it is staged" in pull.verify(0, base="HEAD").notes


def test_a_base_that_has_moved_on_is_taken_at_its_word(pull):
    pull.base().git("branch", "feature")
    pull.link("v1.1")
    pull.propose()
    pull.git("checkout", "-q", "feature")
    run = pull.verify(0, base="main")
    assert (run.moves, "merge it first" in run.notes) == ([("lib", "v1.1", "v1.0")], True)


def test_a_shallow_clone_with_no_submodule_checked_out_needs_only_the_base(pull, upstream, tmp_path):
    pull.base().link("v1.2")
    pull.propose()
    pull.git("clone", "-q", "--depth=1", pull.root.as_uri(), tmp_path / "clone")
    clone = PullRequest(tmp_path / "clone", upstream)
    assert "shallow" in clone.run("verify", "--base", "HEAD^", code=2).err
    clone.git("fetch", "-q", "--depth=2")
    assert clone.verify(1).moves == [("lib", "v1.0", "v1.2")]


def test_a_project_below_the_root_of_its_repository(project, upstream):
    inner = PullRequest(project.root / "sub dir", upstream).base("copy", also_pinned_in=[TAG])
    inner.propose(cmake("v1.1"))
    assert inner.verify(0).moves == [("lib", "v1.0", "v1.1")]
    inner.write({"third_party/lib/lib.h": "\n"})
    assert "lib.h" in inner.verify(3, base="HEAD").reason
