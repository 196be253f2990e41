"""Patches: made from edits, carried across bumps, and dropped once upstream has them."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gpuvendor.system import cache, trees
from gpuvendor.worktree import patches
from tests.support import Folder

FILE = "third_party/lib/code.h"


def code(**changed):
    return "".join(changed.get(f"l{number}", f"line {number}") + "\n" for number in range(40))


@pytest.fixture
def patched(project, upstream):
    """With one patch for each of these states of code.h."""

    def made(*states, vendor="copy", first=None):
        upstream.release("v2.0", {"code.h": first or code()})
        project.vendored({"git": upstream.url}, upstream.pin("v2.0"), vendor)
        for state in states:
            project.write({FILE: state})
            project.run("patch", "lib", "-m", "Our fix!")
        project.commit()
        return project

    return made


@pytest.mark.parametrize("vendor", ["submodule", "copy", "cache"])
def test_edits_survive_become_a_patch_and_are_carried(patched, upstream, vendor):
    project = patched(vendor=vendor)
    assert "has no edits" in project.refuses("patch", "lib")
    upstream.release("v2.1", {"code.h": "// new\n" + code(l30="theirs")})
    project.write(
        {FILE: code(l5="ours"), "third_party/lib/a dir/né.h": b"\0\xff", "third_party/lib/cost": None}
    )
    said = project.run("status", code=1).out
    assert all(word in said for word in ("edited", "a dir/né.h", "code.h", "cost"))
    for command in (["sync"], ["bump", "lib"]):
        assert "`gpuvendor patch lib`" in project.refuses(*command)
    assert "patches/lib/0001-local.patch" in project.run("patch", "lib").out
    project.run("status")
    project.run("bump", "lib")
    assert project.read(FILE) == "// new\n" + code(l5="ours", l30="theirs")
    assert project.files() == [".git"] * (vendor == "submodule") + [
        "LICENSE",
        "a dir/né.h",
        "code.h",
        "lib.h",
        "new.h",
    ]
    before = project.snapshot()
    project.run("sync")
    assert project.snapshot() == before


@pytest.mark.parametrize(
    ("ours", "theirs", "kept"),
    [
        ([{"l5": "a"}, {"l5": "a", "l30": "b"}], {"l5": "a"}, [2]),
        ([{"l5": "a"}, {"l5": "a", "l30": "b"}], {"l30": "b"}, [1]),
        ([{"l5": "a"}, {"l5": "b"}], {"l5": "a"}, [2]),
        ([{"l5": "a"}, {"l5": "b"}], {"l5": "b"}, []),
    ],
)
def test_a_patch_that_upstream_took_is_reported_and_dropped(patched, upstream, ours, theirs, kept):
    project = patched(*(code(**state) for state in ours))
    upstream.release("v2.1", {"code.h": code(**theirs)})
    said = project.run("bump", "lib", "--commit").out
    for number in (1, 2):
        name = f"patches/lib/000{number}-our-fix.patch"
        assert (
            (name in project.read("manifests/lib.yaml")) == (project.root / name).exists() == (number in kept)
        )
        assert (name in said) == (number not in kept)
    assert project.read(FILE) == code(**ours[-1])
    assert project.git("status", "--porcelain") == ""


@pytest.mark.parametrize(
    ("theirs", "told"),
    [
        (
            code(l5="a", l30="theirs"),
            "0002-our-fix.patch conflicts with lib v2.1: hunk 2 (@@ -28,7 +28,7 @@) of code.h",
        ),
        (None, "0001-our-fix.patch conflicts with lib v2.1: code.h: No such file"),
    ],
    ids=["changed", "removed"],
)
def test_a_conflict_names_its_hunk_and_changes_nothing(patched, upstream, theirs, told):
    project = patched(code(l5="a"), code(l5="a", l15="b", l30="c"))
    upstream.release("v2.1", {"code.h": theirs})
    before = project.snapshot()
    (finding,) = project.run("bump", "lib", "--accept", "anyway", "--json", code=3).findings("not-run")
    assert told in str(finding)
    assert project.snapshot() == before


def test_a_taken_patch_is_not_applied_again_to_similar_code(patched, upstream):
    fixed = code(l5="ours")
    project = patched(fixed + code(), first=code() * 2)
    upstream.release("v2.1", {"code.h": fixed + code()})
    assert "also applies elsewhere" in " ".join(project.run("bump", "lib", code=3).out.split())


def tree(files):
    folder = Folder(cache.temporary())
    folder.write(files)
    return trees.adopt(folder.root)


def applied(files, data):
    result, _ = patches.apply(tree(files), [patches.Patch("p", data)], "lib")
    return {name: (result.root / name).read_bytes() for name in result.files}


MAILED = b"""From 0 Mon Sep 17 00:00:00 2001
Subject: [PATCH] Mend a

---
 a | 2 +-

diff --git a/a b/a
--- a/a
+++ b/a
@@ -1,2 +1,2 @@
 same
-old
+new
"""


@pytest.mark.parametrize("ends", [b"\n", b"\r\n"])
@pytest.mark.parametrize(
    "data",
    [
        MAILED + b"-- \n2.39\n",
        MAILED.rstrip(),
        MAILED.replace(b"\n", b"\r\n"),
        b"\xef\xbb\xbf" + MAILED[MAILED.index(b"--- a") :],
    ],
    ids=["signed", "no last newline", "crlf", "bom"],
)
def test_a_patch_as_people_save_it(data, ends):
    assert applied({"a": b"same" + ends + b"old" + ends}, data) == {"a": b"same" + ends + b"new" + ends}


contents = st.lists(st.sampled_from([b"a\n", b"b\r\n", b"\0", b"\xe9", b"-- a\n", b"\\", b" \n"])).map(
    b"".join
)
folders = st.dictionaries(st.sampled_from(["a", "b/a", "b/b/c", "with space", 'é"', "-x"]), contents)
attributes = st.sampled_from(
    [{}, {".gitattributes": b"* text=auto\n"}, {".gitattributes": b"* text eol=crlf\n"}]
)


@settings(max_examples=80, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(folders, folders, attributes)
def test_any_edit_becomes_a_patch_that_makes_it(old, new, same):
    before, after = tree(old | same), tree(new | same)
    if names := trees.differences(before.files, after.files):
        assert applied(old | same, patches.difference(before, after.root, names)) == new | same
