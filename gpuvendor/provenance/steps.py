"""What each step of a build read, kept from build to build. It shows whether a kept output is current.

A step is a command that make or Ninja ran, with all that it started, or else the whole command. No build tool
is trusted to know its inputs: -MMD leaves out system headers, and a Makefile may name no header at all.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from gpuvendor.environments.run import PinFiles
from gpuvendor.provenance import compilers
from gpuvendor.provenance.use import LINKED, LINKER, Reader
from gpuvendor.system import cache, files
from gpuvendor.system.tracing import SCHEDULERS, File, Process, Trace

_OUTPUT = re.compile(r"\s-o\s+(\S+)")
_PROBING = re.compile(r"/CMakeFiles/(CMakeScratch|CMakeTmp)(/|$)")
_INSTALLED = re.compile(r"\.(h|hh|hpp|hxx|cuh|inc|inl|tcc|a|py|so(\.\d+)*)$|/include/|/bin/")
OUTPUTS_KEPT = 20  # of a step, to tell later whether it has left anything

Stamp = tuple[int, int]


def stamp(path: str | bytes) -> Stamp | None:
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


class Input(Struct, frozen=True, array_like=True):
    path: bytes
    sha256: str
    stamp: Stamp | None  # when the build ended

    @property
    def is_changed(self) -> bool:
        return self.stamp is not None and stamp(self.path) != self.stamp


class Step(Struct, frozen=True):
    readers: list[tuple[str, list[int]]]  # each program, and its inputs by number
    outputs: list[bytes]
    is_compile: bool  # it names its one output, which it makes anew from whatever it reads now

    @property
    def read(self) -> set[int]:
        return {number for _, numbers in self.readers for number in numbers}


class Steps(Struct, frozen=True):
    inputs: list[Input] = []
    steps: dict[str, Step] = {}
    installed: list[Input] = []  # the machine's headers, libraries and programs that were used
    blind: str = ""
    settings: list[str] = []  # those of the cell that some command showed

    def readers(self, *, compilers: bool = True) -> list[Reader]:
        read = [File(os.fsdecode(each.path), each.sha256) for each in self.inputs]
        chosen = (step for step in self.steps.values() if compilers or not step.is_compile)
        return [
            Reader(name, [read[at] for at in numbers]) for each in chosen for name, numbers in each.readers
        ]

    @property
    def is_outdated(self) -> bool:
        return any(each.is_changed for each in self.installed)


def _grouped(trace: Trace) -> dict[tuple[str, bool], list[Process]]:
    """A compile is known by its output, so that it is the same step with other flags."""
    groups: dict[tuple[str, bool], list[Process]] = {}
    keys: dict[int, tuple[str, bool] | None] = {}
    for each in trace.processes:
        key = keys[id(each.parent)] if each.parent else None
        if each.parent is None or each.parent.name in SCHEDULERS:
            output = _OUTPUT.search(" ".join(each.argv)) if each.parent else None
            key = files.key(each.folder, output[1] if output else each.argv), bool(output)
        keys[id(each)] = key
        if key and each.name != "ninja" and not _PROBING.search(each.folder):
            groups.setdefault(key, []).append(each)
    return groups


def _linked(each: Process, written: set[str]) -> Iterator[File]:
    """A linker's libraries, even one that this step has unpacked, and the objects of other origin."""
    for file in each.read if LINKER.search(each.name) else ():
        is_own = file.path in (written if file.path.endswith(".o") else each.written)
        if LINKED.search(file.path) and not is_own:
            yield file


def observed(
    trace: Trace, work: Path, pins: Sequence[PinFiles], words: Mapping[str, Sequence[str]], original: str = ""
) -> Steps:
    """The steps that have just run, with those of their files that can bear on a verdict."""
    homes = tuple(
        os.path.realpath(each) + "/" for each in (work, original or work, *(pin.root for pin in pins))
    )
    stems = {path.name.partition(".")[0] for pin in pins for path in pin.libraries()}
    numbers: dict[File, int] = {}
    installed: set[str] = set()
    steps = {}
    for (key, is_compile), processes in _grouped(trace).items():
        written = {path for each in processes for path in each.written}
        readers = []
        for each in processes:
            read = [
                file
                for file in each.read
                if (file.sha256 or file.path not in written) and "/.git/" not in file.path
            ]
            installed.update(file.path for file in read if not file.path.startswith(homes))
            kept = (
                file
                for file in read
                if file.sha256
                or file.path.startswith(homes)
                or file.path.rpartition("/")[2].partition(".")[0] in stems
            )
            readers.append(
                (
                    ascii(each.name)[1:-1],
                    [
                        numbers.setdefault(file, len(numbers))
                        for file in dict.fromkeys([*kept, *_linked(each, written)])
                    ],
                )
            )
        outputs = [os.fsencode(path) for path in sorted(written) if path.startswith(homes[0]) and stamp(path)]
        steps[key] = Step([each for each in readers if each[1]], outputs[:OUTPUTS_KEPT], is_compile)
    written = {path for each in trace.processes for path in each.written}
    passing = os.path.realpath(cache.root()) + "/"
    lasting = (
        path for path in installed - written if _INSTALLED.search(path) and not path.startswith(passing)
    )
    return Steps(
        [Input(os.fsencode(path), sha256, stamp(path)) for path, sha256 in numbers],
        steps,
        [Input(os.fsencode(path), "", stamp(path)) for path in lasting],
        trace.blind,
        sorted(compilers.used(trace.processes, words)),
    )


def _left(before: Steps) -> dict[str, Step]:
    return {key: step for key, step in before.steps.items() if any(map(stamp, step.outputs))}


def stale(before: Steps, now: Steps, dropped: Sequence[bytes]) -> Iterator[str]:
    """The files that have changed since a step read them, which it has not read again.

    `dropped` are the folders of earlier pins, which still stand in the cache.
    """
    roots = tuple(os.path.realpath(root) + b"/" for root in dropped)
    changed = {at for at, each in enumerate(before.inputs) if each.is_changed or each.path.startswith(roots)}
    for key, step in _left(before).items():
        if paths := {before.inputs[at].path for at in step.read & changed}:
            again = {now.inputs[at].path for at in now.steps[key].read} if key in now.steps else set()
            present = {path for path in paths if stamp(path) and not path.startswith(roots)}
            is_redone = again and (present <= again or (step.is_compile and present & again))
            if not is_redone:
                yield os.fsdecode(min(present - again or paths))


def merged(before: Steps, now: Steps, *, is_finished: bool = True) -> Steps:
    """With the earlier steps whose outputs were kept, and with what a step that ran again did not redo."""
    numbers = {each: at for at, each in enumerate(now.inputs)}
    # After a build that stopped short, what has changed must still be found stale by the next.
    current = [not (is_finished and each.is_changed) for each in before.inputs]
    steps = dict(now.steps)
    for key, step in _left(before).items():
        again = steps.get(key, Step([], [], step.is_compile))
        if again.is_compile and again.outputs:
            continue
        earlier = [
            (name, [numbers.setdefault(before.inputs[at], len(numbers)) for at in read if current[at]])
            for name, read in step.readers
        ]
        readers = again.readers + [each for each in earlier if each[1] and each not in again.readers]
        steps[key] = Step(
            readers, list(dict.fromkeys(again.outputs + step.outputs))[:OUTPUTS_KEPT], step.is_compile
        )
    installed = {each.path: each for each in (*before.installed, *now.installed)}
    settings = sorted({*before.settings, *now.settings})
    return Steps(list(numbers), steps, list(installed.values()), now.blind or before.blind, settings)
