"""The processes that made a build's outputs, kept from build to build. It shows whether an output is current.

No build tool is trusted to know its inputs: -MMD leaves out system headers, and a Makefile may name no header
at all.
"""

import marshal
import os
import posixpath
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from gpuvendor.provenance import includes, leftovers
from gpuvendor.provenance.labels import Labels
from gpuvendor.provenance.leftovers import Stamp, stamp
from gpuvendor.system import file_types
from gpuvendor.system.tracing.trace import NO_PARENT, PIPE, Process, Trace

_INSTALLED = re.compile(r"\.(h|hh|hpp|hxx|cuh|inc|inl|tcc|a|py|so(\.\d+)*)$|/include/|/bin/")


@dataclass
class History:
    trace: Trace = field(default_factory=Trace)  # with only those files that can bear on a verdict
    stamps: dict[str, Stamp | None] = field(default_factory=dict)  # of those files, when the build ended
    installed: dict[str, Stamp | None] = field(default_factory=dict)  # what it took from the machine
    names: includes.Names = field(default_factory=dict)
    # After a build that stopped short: by process, the inputs that have changed since it read them.
    overdue: dict[int, set[str]] = field(default_factory=dict)
    headers: set[str] = field(default_factory=set)  # all that it read, the system's too
    compiled: set[str] = field(default_factory=set)  # the outputs that are code
    implements: dict[str, list[tuple[str, str]]] = field(default_factory=dict)  # see `symbols.implemented`

    @property
    def is_outdated(self) -> bool:
        """Whether a header, library or program of the machine has changed."""
        return any(known and stamp(path) != known for path, known in self.installed.items())

    def dumps(self) -> bytes:
        return marshal.dumps(vars(self) | {"trace": self.trace.dumps()})

    @classmethod
    def loads(cls, data: bytes) -> "History":
        if not data:
            return cls()
        fields = marshal.loads(data)
        return cls(**fields | {"trace": Trace.loads(fields["trace"])})


def telling(trace: Trace, labels: Labels, left: Collection[str]) -> set[str]:
    """The paths that can bear on a verdict. Most of what a compiler reads is the system's, and cannot."""
    kept = trace.written() | {process.program for process in trace.processes}
    homes = (labels.folder, *labels.trials, *labels.roots, *filter(None, [labels.side.original]))
    for path in trace.read() - kept:
        name = posixpath.basename(path)
        is_code = file_types.is_library(name) or file_types.is_object(name)
        if path.startswith((*homes, PIPE)) or name in labels.by_last_name or is_code or path in left:
            kept.add(path)
    return {path for path in kept if "/.git/" not in path}


def observed(trace: Trace, labels: Labels, left: Collection[str]) -> History:
    """The history of the commands that have just run."""
    written = trace.written()
    outside = {
        path for path in trace.read() - written if not path.startswith((labels.folder, labels.cache, PIPE))
    }
    # The other pin's build may be running, and has yet to say what it left.
    borrowed = {path for path in outside if path in left or leftovers.may_be_left(path)}
    installed = {path for path in outside if _INSTALLED.search(path) and not labels.home(path)} | borrowed
    kept = telling(trace, labels, borrowed)
    processes = [
        replace(process, reads=process.reads & kept, writes=process.writes & kept)
        for process in trace.processes
    ]
    return History(
        trace=replace(trace, processes=processes, missing=set(), found=trace.found & kept),
        stamps={path: stamp(path) for path in kept},
        installed={path: stamp(path) for path in installed},
        names=includes.names(trace, labels.by_last_name, labels.home),
        headers={path for path in trace.read() if file_types.is_header(path) or "/include/" in path},
    )


def without_failures(history: History) -> History:
    """The history of a build that failed, for the next to go on from. It will run the failed steps again."""
    processes = [replace(process, code=0) for process in history.trace.processes]
    return replace(history, trace=replace(history.trace, processes=processes))


def with_unpacking(history: History, wheel: Path, files: Collection[Path]) -> History:
    """The history of a build whose wheel gpuvendor itself has unpacked into these files."""
    paths = set(map(os.path.realpath, files))
    step = Process(NO_PARENT, "", [], "", reads={os.path.realpath(wheel)}, writes=paths)
    trace = replace(history.trace, processes=[*history.trace.processes, step])
    compiled = {path for path in paths if file_types.is_library(path)}
    return replace(history, trace=trace, stamps=history.stamps | dict.fromkeys(paths), compiled=compiled)


def is_handed_on(history: History, labels: Labels) -> bool:
    """Whether a step other than a compile or a link made something of a pin, which would outlast that pin."""
    pinned = {path for path in history.stamps if labels.pinned(path)}
    return any(
        any(path.startswith(PIPE) or Path(path).exists() for path in process.results)
        for process in history.trace.processes
        if "-o" not in process.argv and not pinned.isdisjoint(process.reads)
    )


def _command(process: Process) -> tuple[str, ...]:
    return process.program, process.folder, *process.argv


class Rebuild:
    """A build that started from the outputs of an earlier one.

    `dropped` are the folders of earlier pins, which still stand in the cache.
    """

    def __init__(self, before: History, now: History, work: str, dropped: tuple[str, ...] = ()) -> None:
        self.before, self.now, self.work, self.dropped = before, now, work, dropped
        self.changed = {
            path
            for path, known in before.stamps.items()
            if (known and stamp(path) != known and self._is_tracked(path)) or path.startswith(dropped)
        }
        self.repeated = {_command(process): at for at, process in enumerate(now.trace.processes)}
        self.writers: dict[tuple[str, str], list[Process]] = {}  # by program and output
        for process in now.trace.processes:
            for path in process.writes:
                if path.startswith(work):
                    self.writers.setdefault((process.program, path), []).append(process)
        self.kept = self._kept()

    def _is_tracked(self, path: str) -> bool:
        """Every compile reads and writes ccache's counters, which does not make one the input of the next."""
        return path.startswith(self.work) or not leftovers.is_tools_own(path)

    def _kept(self) -> set[int]:
        """The earlier processes whose work is still in an output."""
        replaced = (
            self.now.trace.written() - self.now.trace.found
        )  # an update, as by ar, keeps what was there
        makers: dict[str, list[int]] = {}
        for number, process in enumerate(self.before.trace.processes):
            for path in process.results - replaced:
                makers.setdefault(path, []).append(number)
        pending = [path for path in makers if path.startswith(self.work) and Path(path).exists()]
        kept: set[int] = set()
        while pending:
            for number in set(makers.pop(pending.pop(), ())) - kept:
                kept.add(number)
                reads = self.before.trace.processes[number].reads
                pending += filter(self._is_tracked, reads & makers.keys())
        return kept

    def _changed_inputs(self, number: int) -> set[str]:
        reads = self.before.trace.processes[number].reads
        return (reads & self.changed) | self.before.overdue.get(number, set())

    def _successors(self, process: Process) -> list[Process]:
        """The processes that did its work again: the same command, or its program on one of its outputs."""
        found = [later for path in process.writes for later in self.writers.get((process.program, path), ())]
        if _command(process) in self.repeated:
            found.append(self.now.trace.processes[self.repeated[_command(process)]])
        return found

    def stale(self) -> Iterator[str]:
        """The files that have changed since a kept output was made from them."""
        for number in sorted(self.kept):
            if changed := self._changed_inputs(number):
                successors = self._successors(self.before.trace.processes[number])
                present = {path for path in changed if stamp(path) and not path.startswith(self.dropped)}
                unread = present.difference(*(later.reads | later.writes for later in successors))
                if unread or not successors:
                    yield min(unread or changed)

    def _failed_probes(self) -> Iterator[int]:
        """The earlier steps that failed and were not tried again, as a configure check is not."""
        read = self.now.trace.read()
        for number, process in enumerate(self.before.trace.processes):
            sources = set(filter(file_types.is_source, process.reads)) if process.code != 0 else set()
            if sources and sources.isdisjoint(read) and not self._changed_inputs(number):
                yield number

    def merged(self, *, is_finished: bool) -> History:
        """The history of all the outputs, old and new."""
        before, now = self.before, self.now
        wanted = self.kept | set(self._failed_probes())
        for number in range(len(before.trace.processes) - 1, NO_PARENT, -1):
            if number in wanted:
                wanted.add(before.trace.processes[number].parent)
        processes = [replace(process) for process in now.trace.processes]
        places, overdue = {NO_PARENT: NO_PARENT}, dict[int, set[str]]()
        for number in sorted(wanted - {NO_PARENT}):
            earlier, changed = before.trace.processes[number], self._changed_inputs(number)
            if (place := self.repeated.get(_command(earlier))) is None:
                place = len(processes)
                processes.append(replace(earlier, parent=places[earlier.parent], reads=set(), writes=set()))
            process = processes[place]
            if not is_finished and number in self.kept and changed - process.reads:
                overdue[place] = changed - process.reads
            process.reads = process.reads | (earlier.reads - changed)
            process.writes = process.writes | earlier.writes
            places[number] = place
        used = set[str]().union(*(process.reads | process.results for process in processes))
        current = (before.stamps.keys() & used) - self.changed
        digests = {path: seen for path, seen in before.trace.digests.items() if path in current}
        for path, seen in now.trace.digests.items():
            digests[path] = list(dict.fromkeys([*digests.get(path, ()), *seen]))
        trace = replace(
            now.trace,
            processes=processes,
            digests=digests,
            indirect=before.trace.indirect | now.trace.indirect,
            found=(before.trace.found & current) | now.trace.found,
            blind=now.trace.blind or before.trace.blind,
        )
        return History(
            trace=trace,
            stamps={path: stamp(path) for path in used},
            installed=before.installed | now.installed,
            names={path: name for path, name in before.names.items() if path in used} | now.names,
            overdue=overdue,
            headers=before.headers | now.headers,
        )
