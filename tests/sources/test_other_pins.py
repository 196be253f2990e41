"""`also_pinned_in`: each file keeps its own spelling of the pin."""

import pytest

from gpuvendor.config import patterns
from gpuvendor.config.manifest import Manifest, OtherPin, Pin, Source
from gpuvendor.config.project import Dependency
from gpuvendor.errors import BadInput
from gpuvendor.worktree import other_pins

OLD, NEW = "abc1" * 10, "def2" * 10
ANY = r"TAG (?P<version>\S+)"


def moved(text, pin, match=ANY):
    source = Source(git="lib") if pin.commit else Source(pypi="lib")
    others = (OtherPin("deps", match),)
    manifest = Manifest(format=1, source=source, vendor="cache", pin=pin, also_pinned_in=others)
    return other_pins.rewrite(Dependency("lib", "lib.yaml", manifest), "deps", text, {})


@pytest.mark.parametrize(
    ("old", "pin", "new"),
    [
        ("v1.0", Pin("v1.10", NEW), "v1.10"),
        ("1.0", Pin("v1.10", NEW), "1.10"),
        ("v1.0", Pin("1.10"), "v1.10"),
        ("v1.0", Pin(None, NEW), NEW),
        ("rocm-6.2", Pin("therock-7.9", NEW), "therock-7.9"),
        ("20240116", Pin("20250101", NEW), "20250101"),
        (OLD, Pin("v1.1", NEW), NEW),
        (OLD.upper(), Pin("v1.1", NEW), NEW.upper()),
        (OLD[::-1][:9], Pin("v1.1", NEW), NEW[:9]),
        (OLD, Pin(NEW), NEW),
    ],
)
@pytest.mark.parametrize("group", ["version", "commit"])
def test_a_value_keeps_its_form_and_the_file_its_bytes(old, pin, new, group):
    def file(value):
        return b"\xef\xbb\xbfTAG %s\r\n# caf\xe9\r\nelse: TAG %s\n" % (value.encode(), value.encode())

    expected = NEW[:8] if (old, group) == ("20240116", "commit") else new
    assert moved(file(old), pin, ANY.replace("version", group)) == file(expected)


@pytest.mark.parametrize(
    ("match", "pin", "told"),
    [
        (r"TAG (?P<version>v[0-9.]+)$", Pin("v1.1-rc1", NEW), "would not match deps at v1.1-rc1"),
        (r"TAG v(?P<version>\S+)", Pin(None, NEW), "deps:1: can hold only a release number"),
        (ANY, Pin("v1.1$(id)", NEW), "is not safe to write there"),
        (r"REVISION (?P<version>\S+)", Pin("v1.1", NEW), "lib.yaml: also_pinned_in: nothing in deps matches"),
    ],
)
def test_what_cannot_be_written_is_refused(match, pin, told):
    with pytest.raises(BadInput, match=told):
        moved(b"TAG v1.0\n", pin, match)


@pytest.fixture
def lib(project, upstream):
    project.write({"deps.cmake": "# ours\nTAG v1.0\n"})
    others = [{"file": "deps.cmake", "match": ANY}]
    return project.vendored({"git": upstream.url}, upstream.pin("v1.0"), also_pinned_in=others)


def test_a_pin_that_disagrees_is_found_and_mended(lib):
    lib.write({"deps.cmake": "# ours\nTAG v1.1\n"})
    (row,) = lib.run("status", "--json", code=1).json["dependencies"]
    assert row["problems"] == ["deps.cmake:2 says v1.1, but manifests/lib.yaml says v1.0"]
    assert "deps.cmake:2 says v1.1" in lib.refuses("bump", "lib")
    lib.run("sync")
    lib.run("bump", "lib")
    assert lib.git("show", ":deps.cmake") == "# ours\nTAG v1.2"


@pytest.mark.parametrize(("text", "told"), [("REVISION v1.0", "nothing in deps.cmake"), (None, "is missing")])
def test_a_pattern_that_no_longer_matches_is_an_error(lib, text, told):
    lib.commit({"deps.cmake": text})
    assert told in lib.run("status", code=1).out
    assert told in lib.refuses("sync")
    assert told in lib.refuses("bump", "lib")


RUNAWAY = r"(?P<version>(a|aa)+)+\d"


@pytest.mark.parametrize(
    ("command", "more", "place"),
    [
        ("sync", {"also_pinned_in": [{"file": "deps", "match": RUNAWAY}]}, "also_pinned_in"),
        ("outdated", {"policy": {"tags": RUNAWAY}}, "policy.tags"),
    ],
)
def test_a_runaway_pattern_is_stopped(project, upstream, monkeypatch, command, more, place):
    monkeypatch.setattr(patterns, "SECONDS_LIMIT", 0.1)
    upstream.release("a" * 99, {"a" * 99: ""})
    project.write({"deps": "a" * 99})
    project.manifest("lib", {"git": upstream.url}, upstream.pin("a" * 99), "copy", **more)
    told = project.refuses(command)
    assert f"manifests/lib.yaml: {place}" in told
    assert "ran past the limit of 0.1 s" in told


@pytest.mark.parametrize("glob", ["*a" * 30 + "[bc]", "a\\", "[z-a]", "/"])
def test_an_include_that_is_slow_or_no_pattern_is_refused(project, upstream, glob):
    upstream.release("v2.0", {"a" * 99: ""})
    project.manifest("lib", {"git": upstream.url}, upstream.pin("v2.0"), "copy", include=[glob])
    assert "manifests/lib.yaml: include: " in project.refuses("sync")


@pytest.mark.parametrize(
    "repeat", ["a{999999999}", "((a{999}){999}){999}", "(" * 40 + "a" + ")+" * 40, "(?x:a)"]
)
def test_a_pattern_that_would_fill_the_memory_is_not_compiled(project, upstream, repeat):
    project.manifest(
        "lib", {"git": upstream.url}, upstream.pin("v1.0"), policy={"tags": f"(?P<version>{repeat})"}
    )
    assert "manifests/lib.yaml:10: policy.tags: " in project.refuses("status")


def test_a_spelling_that_stays_and_a_shallow_clone_of_a_commit_are_reported(project, upstream):
    lines = [
        f"FetchContent_Declare(lib GIT_REPOSITORY {upstream.url} GIT_TAG v1.0",
        "  SOURCE_SUBDIR src-1_0  # since 1.0",
        "  GIT_SHALLOW TRUE)",
        *["FetchContent_Declare(other GIT_SHALLOW TRUE VERSION 1.0)"] * 2,
    ]
    project.write({"a.cmake": "\ufeff" + "\r\n".join(lines)})
    stated = [{"file": "a.cmake", "match": r"GIT_TAG (?P<version>\S+)"}]
    project.vendored({"git": upstream.url}, upstream.pin("v1.0"), also_pinned_in=stated)
    for ref, expected in (("v1.1", [2]), (upstream.commit(), [2, 3])):
        [change] = project.run("bump", "lib", "--to", ref, "--dry-run", "--json").json["changes"]
        assert [note.split()[0] for note in change["notes"]] == [f"a.cmake:{line}" for line in expected]
