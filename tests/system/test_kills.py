"""A run that dies at any step leaves what the next run can finish or undo.

By default a third of the steps of the final write are hit, with a few other steps and random moments.
GPUVENDOR_TEST_KILLS=200 hits every step with both signals, and 200 random moments.
"""

import os
import random
import signal
import subprocess
import sys
import time

import pytest

from tests.support import Project, Upstream
from tests.system import scene, stepper

KILLS = int(os.environ.get("GPUVENDOR_TEST_KILLS", "0"))
CODES = {"SIGKILL": -signal.SIGKILL, "SIGINT": 130}


def step_run(project, action, which, args):
    argv = [sys.executable, "-P", stepper.__file__, action, which, *args]
    return subprocess.run(argv, cwd=project.root, capture_output=True, text=True, timeout=120)


class Play:
    """One command, played again and again from the same start."""

    def __init__(self, project, cache, store, args):
        self.project, self.cache, self.args = project, cache, args
        self.saved, self.before = scene.Saved(store, project.root, cache), scene.state(project)
        self.saved.restore()
        started = time.monotonic()
        whole = step_run(project, "list", store / "steps", args)
        assert whole.returncode == 0, whole.stderr
        self.seconds, self.after = time.monotonic() - started, scene.state(project)
        self.steps = dict(line.split(" ", 1) for line in (store / "steps").read_text().splitlines())
        assert self.after != self.before and self.after[":litter"] == []

    def hit(self, name, step):
        self.saved.restore()
        run = step_run(self.project, name, step, self.args)
        assert run.returncode == CODES[name] and "Traceback" not in run.stderr, (self.steps[step], run.stderr)

    def recover(self, where):
        """Whether a reader alone finished the move. It never commits; the same command does that."""
        is_finished = False
        if self.args[0] == "bump":
            commit = self.project.git("rev-parse", "HEAD")
            self.project.run("status")
            assert self.project.git("rev-parse", "HEAD") == commit, where
            found = scene.state(self.project)
            is_finished = found != self.before
            if is_finished:
                for key in found.keys() | self.after.keys():
                    assert key in (":log", ":status") or found[key] == self.after[key], where
        self.project.run(*self.args)
        assert scene.state(self.project) == self.after, where
        scene.until(lambda: not scene.working_in(self.project.root, self.cache), "no process is left")
        return is_finished

    def step_in(self, *modules):
        return next(
            step for step, stack in self.steps.items() if all(f"{module}:" in stack for module in modules)
        )


@pytest.fixture
def bump(project, upstream, cache, tmp_path):
    scene.leave_work(scene.furnish(project, upstream))
    return Play(project, cache, tmp_path / "saved", scene.BUMP)


@pytest.fixture
def write(project, upstream, cache, tmp_path):
    """A bump with its builds cached, so that little is left but the final write."""
    scene.leave_work(scene.furnish(project, upstream))
    project.run(*scene.BUMP[:-1], "--dry-run")
    return Play(project, cache, tmp_path / "saved", scene.BUMP)


@pytest.fixture
def sync(project, upstream, cache, tmp_path):
    """A new clone and an empty cache. One submodule is not yet in .gitmodules, and holds another."""
    scene.furnish(project, upstream)
    outer = Upstream(tmp_path / "outer")
    outer.git("submodule", "-q", "add", upstream.url, "inner")
    outer.release("v1", {"outer.h": "\n"})
    project.manifest("outer", {"git": outer.url}, outer.pin("v1"))
    project.manifest("ignored", {"git": upstream.url}, upstream.pin("v1.1"), "cache")
    project.commit()
    clone = Project(tmp_path / "clone", init=False)
    clone.git("clone", "-q", project.root, ".")
    clone.run("cache", "prune", "--all")
    scene.leave_work(clone)
    return Play(clone, cache, tmp_path / "saved", ("sync",))


def sample(steps, count):
    return list(steps) if KILLS else random.Random(count).sample(list(steps), count)


@pytest.mark.parametrize(("command", "count"), [("bump", 3), ("sync", 10)])
def test_a_run_dies_at_a_step(command, count, request):
    play = request.getfixturevalue(command)
    for name, steps in {"SIGKILL": sample(play.steps, count), "SIGINT": sample(play.steps, 3)}.items():
        for step in steps:
            play.hit(name, step)
            play.recover(f"{name} at {play.steps[step]}")
        print(f"{command}: {name} at {len(steps)} of {len(play.steps)} steps")
    play.project.run("status")


def test_a_bump_dies_in_the_final_write(write):
    finished = []
    for step in [step for step, stack in write.steps.items() if "journal:" in stack][::3]:
        write.hit("SIGKILL", step)
        finished.append(write.recover(write.steps[step]))
    assert finished == sorted(finished) and set(finished) == {False, True}


@pytest.mark.parametrize("command", ["bump", "sync"])
def test_a_run_dies_at_a_random_moment(command, request, start):
    play, chance, hits = request.getfixturevalue(command), random.Random(command), 0
    while hits < (KILLS // 2 or 2):
        play.saved.restore()
        name, moment = chance.choice(list(CODES)), chance.uniform(0, play.seconds)
        run = start(play.project, *play.args)
        time.sleep(moment)
        run.send_signal(signal.Signals[name])
        _, said = run.communicate(timeout=60)
        # Before the tool has started, Python answers a Ctrl-C itself.
        is_early = run.returncode == 1 and "KeyboardInterrupt" in said and "gpuvendor/cli" not in said
        assert run.returncode in (0, CODES[name], -signal.SIGINT) or is_early, said
        hits += run.returncode != 0
        play.recover(f"{name} after {moment:.3f} s")


def test_what_the_user_does_between_a_death_and_the_next_run(write):
    project, half_way = write.project, write.step_in("journal", "submodule")

    write.hit("SIGKILL", half_way)
    project.write({"third_party/headers/a.h": "mine\n"})
    assert "Kept third_party/headers/a.h" in project.run("status", code=1).err
    assert project.read("third_party/headers/a.h") == "mine\n"
    assert project.pin("headers")["version"] == "v2"
    project.run(*write.args)
    assert project.git("show", "HEAD:third_party/headers/a.h") == "2"

    write.hit("SIGKILL", half_way)
    project.git("commit", "-qm", "Other work")
    assert "Undoing the interrupted move of lib to v1.1" in project.run("status").err
    assert project.snapshot()[0].items() <= write.before.items()
    assert scene.state(project)[":index"] == write.before[":index"]

    write.hit("SIGKILL", half_way)
    [journal] = project.root.glob(".git/gpuvendor/journal-*")
    journal.write_text("{")
    assert f"remove {journal}" in project.run("status", code=4).err
    journal.unlink()
    project.run("sync", "--force")
    assert scene.state(project) == write.before


def test_another_git_holds_the_index_during_the_write(write):
    write.saved.restore()
    lock = write.project.root / ".git/index.lock"
    lock.touch()
    refused = write.project.run(*write.args, code=4).err
    assert "index.lock" in refused and "the next run finishes it" in refused
    lock.unlink()
    assert write.recover("after the lock")
