"""A real disk that fills: a small tmpfs, which only the test's own mount namespace sees."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.launch import TOOL
from tests.support import Project
from tests.system import scene

PAGE = 4096
INSIDE = "GPUVENDOR_TEST_DISK"
NAMESPACE = ["unshare", "--map-root-user", "--mount"]


class Disk:
    def __init__(self, root):
        self.root = root
        root.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=48m", "small", root], check=True)

    def leave(self, pages):
        self.free()
        with (self.root / "ballast").open("wb") as file:
            os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(self.root).free - pages * PAGE)

    def free(self):
        (self.root / "ballast").unlink(missing_ok=True)


def on_a_small_disk(test):
    """Runs the test again, in a namespace where it may mount."""

    def outside(request):
        if subprocess.run([*NAMESPACE, "mount", "-t", "tmpfs", "x", "/mnt"], capture_output=True).returncode:
            pytest.skip("this machine lets no user namespace mount a tmpfs")
        base = f"--basetemp={request.getfixturevalue('tmp_path')}/inside"
        argv = [*NAMESPACE, sys.executable, "-m", "pytest", "-qs", "-m", "", base, request.node.nodeid]
        env = os.environ | {INSIDE: "1"}
        done = subprocess.run(argv, cwd=request.config.rootpath, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout

    return test if INSIDE in os.environ else outside


def fails_cleanly_or_works(run):
    assert run.code in (0, 4), run.out + run.err
    assert run.code == 0 or "space" in run.err.lower(), run.err
    return run.code


def amounts():
    """Pages left free, in steps that grow."""
    pages, growth = 0, 1.1 if os.environ.get("GPUVENDOR_TEST_KILLS") else 2.5
    while True:
        yield pages
        pages = int(pages * growth) + 1


@on_a_small_disk
def test_the_cache_and_the_temporary_folder_fill(app, tmp_path, monkeypatch):
    disk, before = Disk(tmp_path / "disk"), app.snapshot()
    (disk.root / "tmp").mkdir()
    monkeypatch.setenv("GPUVENDOR_CACHE_DIR", str(disk.root / "cache"))
    monkeypatch.setenv("TMPDIR", str(disk.root / "tmp"))
    for pages in amounts():
        shutil.rmtree(disk.root / "cache", ignore_errors=True)
        disk.leave(pages)
        if not fails_cleanly_or_works(app.run("bump", "lib", "--to", "v1.1", "--dry-run", code=None)):
            break
        disk.free()
        if pages > 10:
            app.run("bump", "lib", "--to", "v1.1", "--dry-run")
    assert pages > 10 and app.snapshot() == before
    disk.leave(0)
    assert app.run("cache", "prune", "--all", "--json").json["bytes"] == 0


@on_a_small_disk
def test_the_project_fills_during_the_final_write(upstream, tmp_path):
    disk = Disk(tmp_path / "disk")
    project = scene.furnish(Project(disk.root / "project"), upstream)
    scene.leave_work(project)
    saved, before = scene.Saved(tmp_path / "saved", project.root), scene.state(project)
    project.run(*scene.BUMP)
    after = scene.state(project)
    for pages in amounts():
        disk.free()
        saved.restore()
        disk.leave(pages)
        run = project.run(*scene.BUMP, code=None)
        disk.free()
        project.run("status")
        if scene.state(project) != before:
            project.run(*scene.BUMP)  # only this commits
            assert scene.state(project) == after, run.err
        if not fails_cleanly_or_works(run):
            break
    assert pages > 1


@on_a_small_disk
def test_a_clone_fills_while_it_syncs(app, tmp_path):
    disk = Disk(tmp_path / "disk")
    for pages in amounts():
        disk.free()
        clone = Project(disk.root / f"clone{pages}", init=False)
        clone.git("clone", "-q", app.root, ".")
        disk.leave(pages)
        run = clone.run("sync", code=None)
        disk.free()
        clone.run("sync")
        assert scene.state(clone)[":status"][-1].startswith("#") and clone.snapshot()[0] == app.snapshot()[0]
        if not fails_cleanly_or_works(run):
            break
    assert pages > 1


@on_a_small_disk
def test_a_check_that_fills_the_disk_and_says_nothing(project, upstream, tmp_path, monkeypatch):
    monkeypatch.setenv("GPUVENDOR_CACHE_DIR", str(Disk(tmp_path / "disk").root))
    greedy = "test ! -e third_party/lib/new.h || cat /dev/zero > big 2> /dev/null"
    project.with_library(upstream, target={"smoke": {"run": greedy}})
    assert "was full" in project.run("bump", "lib", "--to", "v1.1", code=4).err


def test_output_that_cannot_be_written_is_no_verdict(app):
    with Path("/dev/full").open("w") as full:
        for stream in ("stdout", "stderr"):
            run = subprocess.run([*TOOL, "compare", "lib", "v1.0", "v1.1"], cwd=app.root, **{stream: full})
            assert run.returncode == 4
