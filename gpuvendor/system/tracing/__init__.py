"""Seeing what a command really opens and runs. `supervisor` does the watching, in a process of its own."""

import marshal
import os
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from gpuvendor.system import cache, process

SHELLS = ("sh", "dash", "bash", "zsh", "busybox")
SCHEDULERS = ("make", "gmake", "ninja")
# Imported and not run as a script, so that its bytecode is kept.
_START = f"import sys; sys.path.append({str(Path(__file__).parent)!r}); import supervisor; supervisor.main()"
# Git, asked which files have changed. File times decide which of them it opens, and it makes nothing of them.
_GIT_STATUS = re.compile(
    r"([^\0]*/)?git\0(-[Cc]\0[^\0]*\0|--[^\0]*\0)*"
    r"(status|describe|ls-files|update-index|diff(-index|-files)?(\0[^\0]*)*\0--(quiet|name-only))\0"
)


class File(NamedTuple):
    path: str  # with no link in it
    sha256: str = ""  # when it was opened, if it has one of the names that were asked for and is not huge


class Process(NamedTuple):
    parent: "Process | None"
    program: str
    argv: list[str]
    folder: str
    code: int | None  # None if a signal ended it
    is_new: bool  # False for a fork that ran no program of its own
    read: list[File]
    written: set[str]

    @property
    def name(self) -> str:
        return self.program.rpartition("/")[2]


class Trace(NamedTuple):
    processes: list[Process]  # in the order in which they began
    missing: set[str]  # what was looked for and not found
    updated: set[str]  # what a command read as it found it, and then wrote
    is_connected: bool  # to some address on a network
    blind: str  # why not all could be seen, if so


def folder(names: Iterable[str]) -> Path:
    """A new place for traces, in which files with these last names get a digest."""
    made = cache.temporary()
    (made / "names").write_bytes(b"\0".join({os.fsencode(name.rpartition("/")[2]) for name in names}))
    return made


def set_root(traces: Path, root: str, shared: Iterable[str]) -> None:
    """For traces made in a container: a path in no shared folder is then given as one below `root`."""
    (traces / "root").write_bytes(marshal.dumps((root, tuple(f"{each}/" for each in shared))))


def watched(
    argv: process.Argv, traces: Path, *, probes: bool = False, python: process.Argv = (sys.executable,)
) -> process.Argv:
    """The same command, traced. With `probes`, a test for a file counts as looking for it."""
    return [*python, "-IS", "-c", _START, traces, "probes" * probes, *argv]


def _loaded(path: Path) -> Trace:
    rows, opened, missing, updated, is_connected, blind = marshal.loads(path.read_bytes())
    stated = path.with_name("root")
    root, shared = marshal.loads(stated.read_bytes()) if stated.exists() else ("", ())

    def outside(name: bytes | str) -> str:
        text = os.path.normpath(os.fsdecode(name))
        return text if f"{text}/".startswith(shared) else root + text

    files = [File(outside(name) if root else os.fsdecode(name), sha256) for name, sha256 in opened]
    processes: list[Process] = []
    for row in rows:
        program, argv, cwd = outside(row["program"]), os.fsdecode(row["argv"]), os.fsdecode(row["folder"])
        numbers = () if _GIT_STATUS.match(argv) else row["read"]
        read = [files[number] for number in numbers] + [File(program)] * row["is_new"]
        written = set(map(outside, row["written"]))
        parent = processes[row["parent"]] if row["parent"] >= 0 else None
        words = argv.removesuffix("\0").split("\0")
        processes.append(Process(parent, program, words, cwd, row["code"], row["is_new"], read, written))
    return Trace(processes, set(map(outside, missing)), set(map(outside, updated)), is_connected, blind)


def _paths(traces: Path) -> Iterator[Path]:
    return traces.glob("*.trace")


def count(traces: Path) -> int:
    return len(list(_paths(traces)))


def latest(traces: Path) -> Trace:
    return (
        _loaded(path) if (path := max(_paths(traces), default=None)) else Trace([], set(), set(), False, "")
    )


def whole(traces: Path) -> Trace:
    """Those of all the commands, as one."""
    every = list(map(_loaded, sorted(_paths(traces))))
    return Trace(
        [each for trace in every for each in trace.processes],
        {name for trace in every for name in trace.missing},
        {name for trace in every for name in trace.updated},
        any(trace.is_connected for trace in every),
        next((trace.blind for trace in every if trace.blind), ""),
    )
