"""One cache for a cluster: on NFS, with locks that other hosts cannot see, and for several users."""

import os
import subprocess
import time

import pytest

from gpuvendor.system.cache import ELSEWHERE_SECONDS
from tests import launch

# NFS turns flock into a lock on the whole file, which needs a descriptor with that kind of access.
NFS = """
#define _GNU_SOURCE
#include <fcntl.h>
int flock(int file, int how) {
  struct flock whole = {.l_type = how & LOCK_UN ? F_UNLCK : how & LOCK_EX ? F_WRLCK : F_RDLCK};
  return fcntl(file, how & LOCK_NB ? F_OFD_SETLK : F_OFD_SETLKW, &whole);
}
"""


def test_locks_as_nfs_has_them(app, run, tmp_path):
    (tmp_path / "nfs.c").write_text(NFS)
    run("cc", "-shared", "-fPIC", "nfs.c", "-o", "nfs.so", cwd=tmp_path)
    env = {"LD_PRELOAD": str(tmp_path / "nfs.so")}
    app.run("bump", "lib", "--to", "v1.1", env=env)
    assert app.run("cache", "prune", "--all", "--json", env=env).json["bytes"] == 0


def test_the_run_of_another_host_keeps_its_build_folder_for_a_week(app, cache):
    app.run("build")
    [slot] = (cache / "slots").iterdir()
    (lease := cache / "runs" / ("a" * 24)).mkdir()
    (lease / "claims").write_text(f"slots/{slot.name}\n")
    (lease / "host").write_text("another kernel's boot id")
    app.run("cache", "prune", "--all")
    theirs = {path: path.stat().st_mtime_ns for path in slot.rglob("*")}
    app.run("compare", "lib", "v1.0", "v1.1")  # no lock tells that the slot is taken
    assert theirs
    assert {path: path.stat().st_mtime_ns for path in slot.rglob("*")} == theirs
    os.utime(lease / "claims", (0, time.time() - ELSEWHERE_SECONDS))
    assert app.run("cache", "prune", "--all", "--json").json["bytes"] == 0


def test_a_second_user_gets_a_part_of_their_own(app, cache, monkeypatch):
    second = ["unshare", "--map-user=1000", "--map-group=1000"]
    if os.geteuid() or subprocess.run([*second, "true"], capture_output=True).returncode:
        pytest.skip("needs root and a user namespace")
    app.run("build")
    subprocess.run(["chown", "-R", "4321", cache], check=True)
    cache.chmod(0o1777)
    theirs = set(cache.rglob("*"))
    monkeypatch.setattr(launch, "WRAPPER", second)
    app.run("bump", "lib", "--to", "v1.1")
    app.run("cache", "prune", "--all")
    assert {path for path in cache.rglob("*") if "user-1000" not in path.parts} == theirs
