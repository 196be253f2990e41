"""`bump --commit` holds what was judged, and only files that git knows."""

import signal
import subprocess

import pytest

from tests import launch
from tests.support import MAIN
from tests.system import scene

BUMP = ("bump", "lib", "--to", "v1.1", "--commit")


def hook(project, script):
    project.write({".git/hooks/pre-commit": f"#!/bin/sh\n{script}\n"})
    (project.root / ".git/hooks/pre-commit").chmod(0o755)


def test_an_untracked_file_that_was_read_is_named_and_never_stored(project, upstream):
    project.with_library(upstream, target={"smoke": {"run": "./app && { cat .env || true; }"}})
    project.write({".env": "TOKEN=made-up\n"})
    before = project.snapshot()
    assert "git does not track: .env" in project.run(*BUMP, code=2).err
    assert project.snapshot() == before
    assert project.git("hash-object", ".env") not in project.git(
        "cat-file", "--batch-all-objects", "--batch-check"
    )


def test_an_untracked_file_that_states_the_pin_stays_untracked(project, upstream):
    also = [{"file": ".env", "match": r"LIB=(?P<version>\S+)"}]
    project.write({".env": "LIB=v1.0\nTOKEN=made-up\n"})
    project.with_library(upstream, also_pinned_in=also)
    project.git("rm", "-q", "--cached", ".env")
    project.git("commit", "-qm", "Stop tracking it")
    project.run(*BUMP)
    assert project.git("status", "--porcelain") == "?? .env" and "LIB=v1.1" in project.read(".env")


@pytest.mark.parametrize(("script", "code"), [("exit 1", 4), ("exit 0", 0)])
def test_a_staged_version_is_kept(app, script, code):
    app.write({"main.c": MAIN + "// staged\n"})
    app.git("add", "main.c")
    app.write({"main.c": MAIN + "// judged\n"})
    hook(app, script)
    app.run(*BUMP, code=code)
    assert app.git("show", ":main.c").endswith("// staged")
    assert app.git("show", "HEAD:main.c").endswith("// judged") == (code == 0)


@pytest.mark.slow
def test_a_rename_is_committed_whole(project, upstream):
    project.write({"old.h": "\n"})
    project.with_library(upstream)
    project.commit({"main.c": '#include "old.h"\n' + MAIN})
    project.git("mv", "old.h", "compat.h")
    project.write({"main.c": '#include "compat.h"\n' + MAIN})
    project.run(*BUMP)
    assert project.git("status", "--porcelain") == ""


@pytest.mark.slow
def test_after_an_interrupt_only_bump_commits_and_only_what_was_judged(app, tmp_path):
    app.write({"main.c": MAIN + "// judged\n"})
    hook(app, f"[ -e {tmp_path}/started ] || {{ touch {tmp_path}/started; sleep 60; }}")
    head = app.git("rev-parse", "HEAD")
    with subprocess.Popen([*launch.TOOL, *BUMP], cwd=app.root) as run:
        scene.until((tmp_path / "started").exists, "the hook runs")
        run.send_signal(signal.SIGINT)
    assert run.returncode == 130
    app.write({"main.c": "broken\n"})
    for command in ("status", "sync"):
        app.run(command)
    assert app.git("rev-parse", "HEAD") == head
    app.run(*BUMP)
    assert app.git("show", "HEAD:main.c").endswith("// judged") and "Verdict: safe" in app.git("log", "-1")
    assert app.git("status", "--porcelain") == " M main.c"
