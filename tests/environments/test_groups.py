"""Pins that move together, and finding the one at fault among several."""

import pytest

from tests.environments.conftest import pinned
from tests.support import Upstream

GROUP = {"policy": {"group": "gpu"}}


@pytest.fixture
def pair(project, index):
    """The newest `front` needs a `back` that is not out, and the one before it needs back 2."""
    for version in ("1.0", "2.0", "3.0"):
        index("back", version)
    for version, back in (("1.0", "1.0"), ("2.0", "2.0"), ("3.0", "4.0")):
        index("front", version, requires=[f"back=={back}"])
    for name in ("front", "back"):
        pinned(project, name, "1.0", **GROUP)
    project.settings({"app": {"uses": ["front", "back"], "smoke": {"run": "python -c 'import front, back'"}}})
    project.commit()
    return project


@pytest.mark.parametrize("asked", [("--group", "gpu"), ("--all",)])
def test_a_group_moves_to_the_newest_set_that_fits(pair, asked):
    run = pair.run("bump", *asked, "--json", "--commit")
    assert [pair.pin(name)["version"] for name in ("front", "back")] == ["2.0", "2.0"]
    assert "back: passed over 3.0: it does not fit the others" in run.json["notes"]
    assert pair.git("rev-list", "--count", "HEAD") == "2"
    assert pair.run("bump", *asked, "--json").json["verdict"] == "up-to-date"


def test_an_unsafe_group_ends_with_the_command_that_finds_a_safe_set(pair, index):
    index("back", "4.0", "raise RuntimeError")
    [advice] = pair.run("bump", "--group", "gpu", "--json", code=1).json["next"]
    tried = pair.run(*advice["command"].split()[1:], "--json").json["tried"]
    assert [(each["name"], each["pin"]["version"], each["verdict"]) for each in tried] == [
        *(("back", "4.0", "unsafe"), ("front", "3.0", "unsafe")),
        *(("back", "2.0", "safe"), ("front", "2.0", "safe")),
    ]


def test_one_member_alone_is_pointed_to_its_group(pair):
    assert "bump --group gpu" in " ".join(pair.run("bump", "back", "--json", code=1).json["notes"])
    assert "gpu" in pair.run("bump", "--group", "gpus", code=2).err
    pair.run("bump", "back", "--group", "gpu", code=2)


def test_a_group_of_conda_packages(project, channel):
    for version in ("1", "2", "3"):
        channel("back", version, {"share/back": version})
    for version in ("1", "2"):
        channel("front", version, {"share/front": version}, [f"back {version}.*"])
    for name in ("front", "back"):
        pinned(project, name, "1", "conda", **GROUP)
    check = 'cd "$CONDA_PREFIX/share" && cmp front back'
    project.settings({"app": {"uses": ["front", "back"], "smoke": {"run": check}}})
    project.run("bump", "--group", "gpu")
    assert project.pin("back")["version"] == "2"


@pytest.fixture
def change(project, tmp_path):
    """Commits a move of `a` and `b` from v1 to v4, where each release's header is its number."""
    upstreams = {name: Upstream(tmp_path / name) for name in "ab"}
    for name, upstream in upstreams.items():
        for number in range(1, 5):
            upstream.release(f"v{number}", {f"{name}.h": f"#define {name.upper()} {number}\n"})

    def commit(tag, fails, more=""):
        for name, upstream in upstreams.items():
            project.manifest(name, {"git": upstream.url}, upstream.pin(tag), "cache", path=None)
        build = 'cc -I"$GPUVENDOR_DEP_A" -I"$GPUVENDOR_DEP_B" main.c -o app'
        project.settings({"app": {"uses": ["a", "b"], "build": {"run": build}, "smoke": {"run": "./app"}}})
        project.commit(
            {"main.c": f'#include "a.h"\n#include "b.h"\n{more}\nint main(void) {{ return {fails}; }}\n'}
        )

    def make(fails, then=None, more=""):
        commit("v1", fails), commit("v4", then or fails, more)
        return project

    return make


@pytest.mark.parametrize(
    ("fails", "more", "first_bad"),
    [
        ("B >= 3", "", ("b", "v3")),
        ("A >= 2", "", ("a", "v2")),
        ("B >= 3", "#if A < 4\n#error it was adapted to the new a\n#endif", ("b", "v3")),
        ("A >= 3 && B >= 3", "", None),
    ],
)
def test_bisect_names_the_pin_at_fault(change, fails, more, first_bad):
    report = change(fails, more=more).run("bisect", "--base", "HEAD^", "--json", code=1).json
    assert (
        report["first_bad"] and (report["first_bad"]["name"], report["first_bad"]["version"])
    ) == first_bad
    assert ("only a combination" in report["reason"]) == (not first_bad)


def test_bisect_goes_by_what_can_be_installed(project, index):
    for version in ("1.0", "2.0"):
        index("back", version)
        index("front", version, requires=[f"back=={version}"])
    (
        index("other", "1.0"),
        index("other", "2.0", "raise RuntimeError"),
        index("other", "3.0", "raise RuntimeError"),
    )
    names = ["back", "front", "other"]
    project.settings({"app": {"uses": names, "smoke": {"run": "python -c 'import back, front, other'"}}})
    for versions in (("1.0", "1.0", "1.0"), ("2.0", "2.0", "3.0")):
        for name, version in zip(names, versions, strict=True):
            pinned(project, name, version)
        project.commit()
    first_bad = project.run("bisect", "--base", "HEAD^", "--json", code=1).json["first_bad"]
    assert (first_bad["name"], first_bad["version"]) == ("other", "2.0")


def test_bisect_blames_no_pin_for_the_projects_own_fault(change):
    report = change("0", "1").run("bisect", "--base", "HEAD^", "--json", code=1).json
    assert not report["first_bad"] and "the project's own change" in report["reason"]


def test_bisect_finds_nothing_in_a_good_change(change):
    assert "do not differ" in change("0").run("bisect", "--base", "HEAD^", "--json", code=3).json["reason"]


def test_the_newest_safe_release_may_lie_between_two_bad_ones(change):
    project = change("A == 2 || A == 4")
    project.git("reset", "--hard", "HEAD^")
    project.run("bump", "a", "--newest-safe")
    assert project.pin("a")["version"] == "v3"
