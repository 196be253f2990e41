"""However a run ends, nothing that it started goes on."""

import signal
import threading

import pytest

from tests import support
from tests.system import scene

# One ignores SIGTERM, one leaves its session, and the shell itself gives way to one with no environment.
STUBBORN = "(trap '' TERM; sleep 300) & setsid sleep 300 & exec env -i sh -c 'touch {started}; sleep 300'"
HIDDEN = "exec env -i sh -c 'touch {started}; sleep 300'"


@pytest.mark.parametrize(
    ("gate", "command", "number", "code"),
    [
        ("build", STUBBORN, signal.SIGKILL, -signal.SIGKILL),
        ("build", HIDDEN, signal.SIGKILL, -signal.SIGKILL),
        ("build", HIDDEN, signal.SIGINT, 130),
        ("smoke", STUBBORN, signal.SIGTERM, 130),
        ("smoke", HIDDEN, signal.SIGHUP, -signal.SIGHUP),
    ],
)
def test_no_command_outlives_the_run(project, upstream, cache, start, tmp_path, gate, command, number, code):
    started = tmp_path / "started"
    hang = f"test -e {started} || {{ {command.format(started=started)}; }}; {support.APP[gate]['run']}"
    project.with_library(upstream, target={gate: {"run": hang}})
    before, run = project.snapshot(), start(project, "bump", "lib", "--to", "v1.1")
    scene.until(started.exists, "the command runs")
    assert scene.working_in(cache)
    run.send_signal(number)
    assert run.wait(60) == code
    scene.until(lambda: not scene.working_in(cache, project.root), "no process is left")
    assert project.snapshot() == before
    assert project.run("bump", "lib", "--to", "v1.1", "--json").json["verdict"] == "safe"


def test_a_kill_during_a_commit_hook_leaves_no_lock(app, start, tmp_path):
    started = tmp_path / "started"
    app.write(
        {".git/hooks/pre-commit": f"#!/bin/sh\ntest -e {started} || {{ touch {started}; sleep 300; }}\n"}
    )
    (app.root / ".git/hooks/pre-commit").chmod(0o755)
    run = start(app, "bump", "lib", "--to", "v1.1", "--commit")
    scene.until(started.exists, "the hook runs")
    run.kill()
    scene.until(lambda: not scene.working_in(app.root), "no process is left")
    app.run("bump", "lib", "--to", "v1.1", "--commit")
    assert "v1.1" in app.git("log", "-1", "--format=%s")
    assert (app.git("status", "--porcelain"), scene.state(app)[":litter"]) == ("", [])


def test_ctrl_c_does_not_wait_for_a_silent_server(project, start, tmp_path, monkeypatch):
    asked, over = threading.Event(), threading.Event()

    class Silent(support.Files):
        def do_GET(self):
            asked.set()
            over.wait()

    monkeypatch.setenv("GPUVENDOR_TIMEOUT", "600")
    with support.serving(tmp_path, Silent) as url:
        try:
            project.settings()
            project.manifest("lib", {"url": url + "/{version}.tar.gz"}, {"version": "1.0"}, "cache")
            run = start(project, "sync")
            assert asked.wait(60)
            run.send_signal(signal.SIGINT)
            assert run.wait(60) == 130
        finally:
            over.set()


@pytest.mark.parametrize("whole", [False, True])
def test_a_fetch_that_left_part_of_a_commit(app, upstream, whole):
    inner = support.Project(app.root / "third_party/lib", init=False)
    commit = upstream.release("v2.0", {"lib.h": "#define ANSWER 0x2a\n"})
    if whole:
        inner.git("fetch", "-q", "--unshallow", "--no-tags", "origin", "v1.0")
    for name in (commit, upstream.git("rev-parse", f"{commit}^{{tree}}")):
        loose = f"objects/{name[:2]}/{name[2:]}"
        app.write({f".git/modules/third_party/lib/{loose}": (upstream.root / ".git" / loose).read_bytes()})
    app.run("bump", "lib", "--to", "v2.0")
    inner.git("fsck", "--full")
    assert inner.git("show", "HEAD:lib.h") == "#define ANSWER 0x2a"
