"""The place that history moved last has the true pin."""

import subprocess
import sys

import pytest

from gpuvendor.config import project as projects
from gpuvendor.worktree import history, lagging
from tests.support import APP, Project, Upstream

LIB = "third_party/lib"
ALSO = [{"file": "deps.cmake", "match": r"LIB (?P<version>\S+)\)"}]


class Team:
    """Moves one place at a time, as a bot or a colleague does. Nothing is checked out."""

    def __init__(self, project, upstream):
        self.project, self.upstream, self.git = project, upstream, project.git
        project.settings()
        for place in ("manifest", "gitlink", "file"):
            self.edit(place, "v1.0")
        self.git("commit", "-qm", "Start")

    def edit(self, place, tag):
        pin = self.upstream.pin(tag)
        if place == "manifest":
            self.project.manifest("lib", {"git": self.upstream.url}, pin, also_pinned_in=ALSO)
        elif place == "file":
            self.project.write({"deps.cmake": f"# The libraries that the build needs.\nset(LIB {tag})\n"})
        else:
            self.git("update-index", "--add", "--cacheinfo", f"160000,{pin['commit']},{LIB}")
        self.git("add", "--", ".", f":!{LIB}")

    def play(self, script):
        """`PLACE=TAG` commits a move, `PLACE~TAG` only stages it, and all else is a git command."""
        for step in script.split("; "):
            if step.startswith("git "):
                self.git(*step.split()[1:])
                continue
            for move in step.split():
                self.edit(*move.replace("~", "=").split("="))
            if "=" in step:
                self.git("commit", "-qm", step)

    def true_pin(self, root=None):
        project = projects.load(root or self.project.root)
        try:
            lag = lagging.find(project, project.dependencies["lib"], project.gitlinks())
            return (lag.caught_up(project) if lag else project.dependencies["lib"]).pin.version
        except history.Unclear:
            return "unclear"


@pytest.fixture
def team(project, upstream):
    return Team(project, upstream)


BRANCH, MAIN, MERGE = "git switch -qc bot", "git switch -q main", "git merge -q --no-ff --no-edit bot"


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("gitlink=v1.1", "v1.1"),
        ("file=v1.1", "v1.1"),
        ("manifest=v1.1", "v1.1"),
        ("gitlink=v1.1 file=v1.1", "v1.1"),
        ("gitlink=v1.2; file=v1.1", "v1.1"),
        ("gitlink=v1.2; manifest=v1.1", "v1.1"),
        ("manifest=v1.1 gitlink=v1.1 file=v1.1; gitlink=v1.0", "v1.0"),
        ("gitlink=v1.1; git revert --no-edit HEAD", "v1.0"),
        ("gitlink=v1.1; file=v1.1; git revert --no-edit HEAD", "v1.0"),
        ("manifest=v1.1 gitlink=v1.2", "unclear"),
        ("file=v1.1 gitlink=v1.2", "unclear"),
        ("gitlink~v1.1", "v1.0"),
        ("gitlink=v1.1; gitlink~v1.2", "v1.1"),
        ("gitlink=v1.1; gitlink~v1.0", "v1.0"),
        ("gitlink=v1.2; manifest~v1.1", "v1.1"),
        ("gitlink=v1.1; git mv manifests/lib.yaml manifests/lib.yml", "v1.1"),
        ("gitlink=v1.1; git mv manifests/lib.yaml manifests/lib.yml; git commit -qm Rename", "v1.1"),
        (f"{BRANCH}; gitlink=v1.1; {MAIN}; {MERGE}", "v1.1"),
        (f"{BRANCH}; gitlink=v1.1; {MAIN}; {MERGE} --no-commit", "v1.1"),
        (f"{BRANCH}; gitlink=v1.1; {MAIN}; git merge -q --squash bot", "v1.1"),
        (f"{BRANCH}; gitlink=v1.1; {MAIN}; {MERGE}; git revert --no-edit -m1 HEAD", "v1.0"),
        (f"{BRANCH}; manifest=v1.1; gitlink=v1.2; {MAIN}; {MERGE}", "v1.2"),
        (f"{BRANCH}; manifest=v1.1; gitlink=v1.2; {MAIN}; {MERGE} --no-commit", "v1.2"),
        (f"{BRANCH}; gitlink=v1.1; {MAIN}; manifest=v1.2; {MERGE}", "unclear"),
        (f"{BRANCH}; gitlink=v1.1; {MAIN}; manifest=v1.2; git rebase -q main bot", "v1.1"),
        ("git rm -q manifests/lib.yaml; gitlink=v1.1; manifest=v1.0", "unclear"),
    ],
)
def test_which_pin_is_true(team, script, expected):
    team.play(script)
    assert team.true_pin() == expected


@pytest.mark.parametrize(("depth", "expected"), [(1, "unclear"), (2, "v1.1")])
def test_a_shallow_clone_says_when_it_cannot_tell(team, tmp_path, depth, expected):
    team.play("git commit -q --allow-empty -m Other; gitlink=v1.1")
    team.git("clone", "-q", f"--depth={depth}", team.project.root.as_uri(), tmp_path / "clone")
    assert team.true_pin(tmp_path / "clone") == expected
    if expected == "unclear":
        clone = Project(tmp_path / "clone", init=False)
        before = clone.snapshot()
        assert "git fetch --unshallow" in clone.run("sync", code=2).err
        assert clone.snapshot() == before


def test_sha256_repositories(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_DEFAULT_HASH", "sha256")
    upstream = Upstream(tmp_path / "upstream")
    for tag in ("v1.0", "v1.1"):
        upstream.release(tag, {"lib.h": tag})
    team = Team(Project(tmp_path / "project"), upstream)
    team.play("gitlink=v1.1")
    team.project.run("sync")
    assert team.project.pin() == upstream.pin("v1.1") and len(team.project.pin()["commit"]) == 64


def test_an_image_whose_digest_alone_was_moved(project):
    also = [{"file": "Dockerfile", "match": r"cuda:(?P<version>[\w.]+)@sha256:(?P<sha256>\w+)"}]
    pin = {"version": "12.4", "digest": "sha256:" + "a" * 64}
    project.settings()
    project.manifest("lib", {"image": "cuda"}, pin, "environment", path=None, also_pinned_in=also)
    for digit in "ab":
        project.commit({"Dockerfile": f"FROM cuda:12.4@sha256:{digit * 64}\n"})
    found = lagging.at_true_pins(projects.load(project.root)).dependencies["lib"].pin
    assert (found.version, found.digest) == ("12.4", "sha256:" + "b" * 64)


def test_sync_brings_every_place_up_to_the_move(team):
    project = team.project
    team.play("gitlink=v1.1")
    assert "brings manifests/lib.yaml up to it" in project.run("status", code=1).out
    assert project.run("outdated", "--json").json["dependencies"][0]["current"]["version"] == "v1.1"
    synced = project.run("sync")
    assert "manifests/lib.yaml was brought from v1.0 to v1.1" in synced.err and "v1.1" in synced.out
    assert project.pin() == team.upstream.pin("v1.1") and "LIB v1.1" in project.read("deps.cmake")
    assert project.git("diff", "HEAD", "--", LIB) == ""
    project.run("status")


def test_a_copy_follows_the_file_that_was_moved(project, upstream):
    project.write({"deps.cmake": "set(LIB v1.0)\n"})
    project.with_library(upstream, "copy", also_pinned_in=ALSO)
    project.commit({"deps.cmake": "set(LIB v1.1)\n"})
    project.run("sync")
    assert "6 * 7" in project.read(f"{LIB}/lib.h") and project.pin()["version"] == "v1.1"


@pytest.mark.slow
def test_bump_goes_on_from_the_move_and_builds_with_the_others_moves(app, upstream):
    upstream.release("v1.3", {"lib.h": "#define ANSWER 42\n"})
    app.manifest("second", {"git": upstream.url}, upstream.pin("v1.0"))
    app.settings({"app": APP | {"uses": ["lib", "second"], "smoke": {"run": "./app && ls */second/new.h"}}})
    app.run("sync")
    app.commit()
    for path in (LIB, "third_party/second"):  # as after `git pull`, the checkouts stay behind
        app.git("update-index", "--cacheinfo", f"160000,{upstream.pin('v1.1')['commit']},{path}")
    app.git("commit", "-qm", "Move the gitlinks")
    before = app.snapshot()
    assert app.run("bump", "lib", "--dry-run", "--json").json["changes"][0]["old"]["version"] == "v1.1"
    assert app.snapshot() == before
    report = app.run("bump", "lib", "--commit", "--json").json
    assert report["changes"][0]["old"]["version"] == "v1.1" and "was brought" in report["notes"][0]
    assert (app.pin()["version"], app.pin("second")["version"]) == ("v1.3", "v1.1")
    assert app.git("status", "--porcelain") == ""
    assert app.git("log", "-1", "--format=%s", "HEAD^") == "Move the gitlinks"


def test_status_does_not_import_gitpython_when_the_places_agree(app):
    argv = [sys.executable, "-X", "importtime", "-m", "gpuvendor", "status"]
    done = subprocess.run(argv, cwd=app.root, capture_output=True, text=True, check=True)
    assert "gpuvendor.worktree" in done.stderr and "git.cmd" not in done.stderr
