"""A project whose bump writes to every kind of place, and the means to see what a run left behind."""

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

from tests.support import Upstream

BUMP = ("bump", "lib", "headers", "--to", "lib=v1.1", "--to", "headers=v2", "--commit")
TAKEN = "--- a/lib.h\n+++ b/lib.h\n@@ -1 +1 @@\n-#define ANSWER 42\n+#define ANSWER (6 * 7)\n"


def furnish(project, upstream):
    """`lib` is a patched submodule that two more files pin. `headers` is a copy."""
    headers = Upstream(upstream.root.with_name("headers"))
    headers.release("v1", {"a.h": "1\n", "old/gone.h": "\n"})
    headers.release("v2", {"a.h": "2\n", "old/gone.h": None, "new/b.h": "\n"})
    project.write({"deps.cmake": "set(LIB v1.0)\n\n\n\n# the end\n", "patches/taken.patch": TAKEN})
    project.manifest("headers", {"git": headers.url}, headers.pin("v1"), "copy")
    project.with_library(
        upstream,
        target={"uses": ["lib", "headers"], "smoke": {"run": "./app && cat third_party/headers/a.h"}},
        patches=["patches/taken.patch"],
        also_pinned_in=[{"file": "deps.cmake", "match": r"LIB (?P<version>\S+)\)"}],
    )
    project.git("config", "--file", ".gitmodules", "submodule.third_party/lib.branch", "v1.0")
    project.commit()
    return project


def leave_work(project):
    """Staged, unstaged and untracked."""
    project.write({"staged.txt": "staged\n", "untracked.txt": "untracked\n"})
    project.git("add", "staged.txt")
    project.write({"deps.cmake": project.read("deps.cmake") + "# unstaged\n"})


def state(project):
    """The files, the index, the commits, and what git makes of the submodules."""
    files, index, status = project.snapshot()
    changes = [line for line in status.splitlines() if not line.startswith("# branch.oid")]
    litter = [
        path.name
        for path in project.root.rglob("*")
        if path.name.endswith((".lock", "-partial")) or path.name.startswith("journal")
        if path.parent.name != "gpuvendor" or path.suffix != ".gpuvendor-partial"
    ]
    settings = [line for line in project.read(".git/config").splitlines() if "url" in line]
    log = project.git("log", "--format=%T %s")
    return files | {
        ":index": index,
        ":status": changes,
        ":log": log,
        ":urls": sorted(settings),
        ":litter": litter,
    }


class Saved:
    """Folders as they are now, to go back to."""

    def __init__(self, store, *folders):
        self.copies = {folder: store / str(number) for number, folder in enumerate(folders)}
        for folder, copy in self.copies.items():
            shutil.copytree(folder, copy, symlinks=True)

    def restore(self):
        for folder, copy in self.copies.items():
            shutil.rmtree(folder)
            shutil.copytree(copy, folder, symlinks=True)


def until(condition, what):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.01)


def working_in(*folders):
    """The living processes whose current folder is below one of these."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            where = (process / "cwd").readlink()
            if int(process.name) != os.getpid() and any(where.is_relative_to(folder) for folder in folders):
                found.append((process / "cmdline").read_bytes())
    return found
