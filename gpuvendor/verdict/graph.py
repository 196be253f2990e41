"""The evidence graph: the processes of a build or a check, and the files that they read and wrote."""

from collections.abc import Iterable, Iterator
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct

NO_PARENT = -1


class Origin(StrEnum):
    COPY = "copy"  # the trial's scratch copy of the project
    TRIAL = "trial"  # elsewhere in the trial's own folder
    OTHER_TRIAL = "other trial"  # in the folder of another, which may have other pins
    WORKING_TREE = "working tree"
    OUTSIDE = "outside"
    PIPE = "pipe"


class Form(StrEnum):
    DATA = "data"
    SOURCE = "source"  # of C, C++, CUDA or HIP, and not a header
    OBJECT = "object"
    LINKED = "linked"  # a program, or a static or shared library


class Role(StrEnum):
    """How code asks for a file."""

    NONE = ""
    INCLUDED = "included"
    IMPORTED = "imported"
    LINKED = "linked"
    RUN = "run"


class PinFile(NamedTuple):
    pin: str
    name: str  # from the top of the pin


class Leftover(NamedTuple):
    """What is known of a file that another pin's trial made from its pin, outside its own folder."""

    is_code: bool = False
    is_download: bool = False  # its writer had used the network
    is_database: bool = False  # its writer updated it in place


class File(Struct, frozen=True, omit_defaults=True):
    path: str  # from the top of the scratch copy, if it is in the trial's folder
    origin: Origin = Origin.COPY
    form: Form = Form.DATA  # OBJECT and LINKED only if it is still there
    pinned: tuple[PinFile, ...] = ()  # the pins' files that it is, by its place
    copy_of: tuple[PinFile, ...] = ()  # those that have its last name and its content
    role: Role = Role.NONE
    name: str = ""  # by which it is asked for, such as cub/cub.cuh, torch/nn/init.py or libcudnn
    is_nested: bool = False  # only headers from outside the project include it
    namesakes: tuple[PinFile, ...] = ()  # the pins' files that could answer to that name
    implements: tuple[PinFile, ...] = ()  # folders of a pin with sources for functions that this defines
    is_system: bool = False  # a program such as `sort`, in the folders that every shell searches
    is_unlike_copy: bool = False  # in the working tree, and the trial has other content in its place
    leftover: Leftover | None = None


class Process(Struct, frozen=True, omit_defaults=True):
    name: str
    parent: int = NO_PARENT
    code: int | None = 0  # None if a signal ended it
    reads: tuple[int, ...] = ()
    writes: tuple[int, ...] = ()
    program: int | None = None  # its file
    command: int = 0  # which of the traced commands it belongs to; a check has one for each run
    wrote_results: bool = False
    settings: tuple[str, ...] = ()  # of the cell's `cxx`, `cuda` and flags, those that it was run with
    is_leftover: bool = False  # it outlived the command, as a server does, and the tracer ended it


class Edit(NamedTuple):
    """A file of a pin that did not keep the pin's content."""

    file: PinFile
    digest: str  # of its other content
    was_pinned: bool = True  # False for a download that was never seen with the pin's content


class Graph(Struct, frozen=True, dict=True):
    """Files and processes are known by their places in these tuples."""

    files: tuple[File, ...] = ()
    processes: tuple[Process, ...] = ()
    edits: tuple[Edit, ...] = ()
    links: tuple[str, ...] = ()  # the symbolic links of the scratch copy that were followed
    blind: str = ""  # why the tracer may have missed something, if it may

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {file.path: number for number, file in enumerate(self.files)}

    @cached_property
    def writers(self) -> dict[int, list[int]]:
        return _processes_by_file(process.writes for process in self.processes)

    @cached_property
    def readers(self) -> dict[int, list[int]]:
        return _processes_by_file(process.reads for process in self.processes)

    @cached_property
    def compiled(self) -> list[int]:
        """The compiled output: code that was written and kept, and is not just a pin's file."""
        code = (number for number in self.writers if self.files[number].form in (Form.OBJECT, Form.LINKED))
        return [number for number in code if not self.is_the_pins(self.files[number])]

    @cached_property
    def _edited(self) -> set[PinFile]:
        return {edit.file for edit in self.edits}

    def is_the_pins(self, file: File) -> bool:
        """Whether a file has just the content that a pin gave it."""
        return bool(file.copy_of) or (bool(file.pinned) and file.pinned[0] not in self._edited)

    def named(self, paths: Iterable[str]) -> list[int]:
        return [self.numbers[path] for path in paths if path in self.numbers]

    def ancestors(self, process: Process) -> Iterator[Process]:
        while process.parent != NO_PARENT:
            process = self.processes[process.parent]
            yield process

    def behind(self, start: Iterable[int], *, through_parents: bool = False) -> set[int]:
        """The files from which a path leads to these, and these themselves.

        A path goes from a file to a process that read it, and on to what that wrote. With `through_parents`
        it also goes from a process to those that it started, which is how a build script has its effect.
        """
        found = set(start)
        pending = list(found)
        visited = {NO_PARENT}
        while pending:
            file = pending.pop()
            if self.is_the_pins(self.files[file]):
                continue  # whatever else its writer had read
            for number in self.writers.get(file, ()):
                while number not in visited:
                    visited.add(number)
                    process = self.processes[number]
                    fresh = set(process.reads) - found
                    found |= fresh
                    pending += fresh
                    number = process.parent if through_parents else NO_PARENT
        return found

    def ahead(self, start: Iterable[int], *, through_pipes: bool = True) -> set[int]:
        """The files to which a path leads from these, and these themselves."""
        found = set(start)
        pending = list(found)
        visited: set[int] = set()
        while pending:
            for number in set(self.readers.get(pending.pop(), ())) - visited:
                visited.add(number)
                for file in self.processes[number].writes:
                    if file not in found and (through_pipes or self.files[file].origin != Origin.PIPE):
                        found.add(file)
                        pending.append(file)
        return found


def _processes_by_file(files_by_process: Iterable[Iterable[int]]) -> dict[int, list[int]]:
    found: dict[int, list[int]] = {}
    for process, files in enumerate(files_by_process):
        for file in files:
            found.setdefault(file, []).append(process)
    return found
