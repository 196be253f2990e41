"""Rule 4: another copy matters only in the pin's place.

It comes from outside the project, it has the name under which a part of the pin that is in use is included,
imported or linked, and it reaches the tests.
"""

import posixpath
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gpuvendor.verdict.cases import Judged
from gpuvendor.verdict.codes import Code
from gpuvendor.verdict.graph import File, Form, Origin, Role
from gpuvendor.verdict.reach import Reach


class Parts(NamedTuple):
    """The parts of one pin that are in use."""

    used: frozenset[str] = frozenset()  # its files that are read in any way, if only its build scripts
    names: frozenset[str] = frozenset()  # by which its headers and modules were asked for
    folders: frozenset[str] = frozenset()  # of the pin, in which they were found by those names


def parts_in_use(reaches: Sequence[Reach], pin: str) -> Parts:
    names, folders = set(), set()
    for reach in reaches:
        for file in (file for files in reach.inputs.values() for file in files):
            if file.role not in (Role.INCLUDED, Role.IMPORTED):
                continue
            for pinned in (pinned for pinned in reach.pin_files(file) if pinned.pin == pin):
                names.add(file.name)
                if f"/{pinned.name}".endswith(f"/{file.name}"):
                    folders.add(pinned.name.removesuffix(file.name))
    used = frozenset(name for reach in reaches for name in reach.used(pin))
    return Parts(used, frozenset(names), frozenset(folders))


def _is_beside_a_used_file(folder: str, parts: Parts) -> bool:
    """As include/ is beside CMakeLists.txt, and contrib/include/ is not."""
    parent = "".join(f"{name}/" for name in folder.split("/")[:-2])
    return any(name.startswith(parent) for name in parts.used)


def _has_the_pins_name(file: File, pin: str, parts: Parts) -> bool:
    folders = {namesake.name.removesuffix(file.name) for namesake in file.namesakes if namesake.pin == pin}
    if file.role in (Role.LINKED, Role.RUN):
        return bool(folders)
    if parts.names:
        return file.name in parts.names or not parts.folders.isdisjoint(folders)
    # Nothing of the pin was asked for by name, so any of its folders may be the one that was meant; but not
    # one within `include`, or the standard <limits> would pass for libcu++'s cuda/std/limits.
    return any(
        file.role is Role.IMPORTED or _is_beside_a_used_file(folder, parts)
        for folder in folders
        if "include" not in folder.split("/")[:-2]
    )


def _is_read_beside(reach: Reach, file: File, pin: str) -> bool:
    """Whether one program read both the file and the pin's of that name, as with a header that wraps it."""
    for graph in reach.side.graphs.values():
        for number in graph.named([file.path]):
            for process in graph.readers.get(number, ()):
                for other in (graph.files[read] for read in graph.processes[process].reads):
                    if other.name == file.name and any(name == pin for name, _ in reach.pin_files(other)):
                        return True
    return False


def _is_generated(reach: Reach, file: File) -> bool:
    """Whether the build made it from the project's file of that name, as config.h from config.h.in."""
    made_from = (reach.build.files[number] for number in reach.build.behind(reach.build.named([file.path])))
    name = posixpath.basename(file.path)
    return any(
        reach.is_projects(source) and posixpath.basename(source.path).startswith(name) for source in made_from
    )


def _in_place_of(reach: Reach, files: Sequence[File], pin: str, parts: Parts) -> list[File]:
    """The files that answered to one of the pin's names, and have other content than the pin's."""
    named = [
        file
        for file in files
        if _has_the_pins_name(file, pin, parts)
        and not reach.is_projects(file)
        and not any(name == pin for name, _ in file.pinned)
    ]
    # A toolkit's own headers may include its own copy. That is in the pin's place only if the project asks.
    asked = {file.path.removesuffix(file.name) for file in named if not file.is_nested}
    differing = [
        file
        for file in named
        if file.path.removesuffix(file.name) in asked and not any(name == pin for name, _ in file.copy_of)
    ]
    derived = reach.derived([pin]) if differing else set()
    foreign = (file for file in differing if file.path not in derived and not _is_generated(reach, file))
    return [file for file in foreign if not _is_read_beside(reach, file, pin)]


def _built_elsewhere(reach: Reach, files: Sequence[File], pin: str) -> list[File]:
    """The libraries that stand in for sources which the release changed, and which nothing compiled."""
    libraries = [file for file in files if any(name == pin for name, _ in file.implements)]
    if not libraries:
        return []
    changed = reach.side.pins[pin].changed
    uncompiled = {name for name, form in changed.items() if form is Form.SOURCE} - reach.used(pin)
    folders = {(pin, posixpath.dirname(name)) for name in uncompiled}
    derived = reach.derived([pin])
    return [file for file in libraries if folders.intersection(file.implements) and file.path not in derived]


def _in_place_of_build(reach: Reach, gate: str) -> list[File]:
    """The programs and libraries that a check took from elsewhere, though the build made them of a pin."""
    derived = reach.derived(reach.side.pins)
    made = [reach.build.files[file] for file in reach.build.compiled]
    names = {
        posixpath.basename(file.path) for file in made if file.form is Form.LINKED and file.path in derived
    }
    static = [file for file in reach.inputs[gate] if file.path.endswith(".a")]
    taken = [file for file in (*reach.read_by(gate), *static) if posixpath.basename(file.path) in names]
    own = {posixpath.basename(file.path) for file in taken if file.path in derived}
    return [file for file in taken if posixpath.basename(file.path) not in own and not file.is_system]


def _is_from_working_tree(file: File) -> bool:
    """A module finds its neighbours by its own path, so even one that is the same leads the trial astray."""
    return file.origin is Origin.WORKING_TREE and (file.is_unlike_copy or file.role is Role.IMPORTED)


def _is_shared(file: File) -> bool:
    """Whether it may hold the other pin's work. Downloaded data, or a tool's own database, does not."""
    if file.origin is Origin.OTHER_TRIAL:
        return True
    if not file.leftover:
        return False
    return file.leftover.is_code or not (file.leftover.is_download or file.leftover.is_database)


def _of_gate(reach: Reach, gate: str, parts: dict[str, Parts]) -> Iterator[tuple[Code, str, list[File]]]:
    files = reach.inputs[gate]
    yield Code.WORKING_TREE, "", list(filter(_is_from_working_tree, files))
    yield Code.SHARED_FILE, "", list(filter(_is_shared, files))
    for name, pin in reach.side.pins.items():
        if pin.is_held_back:
            continue  # the project asks for that copy, and the target is no evidence for the pin
        if pin.is_on_trial and (pin.is_named or parts[name].used):
            # A target that does not name this pin may be there to use another, such as an older version.
            strangers = files if pin.is_named else [file for file in files if not file.pinned]
            copies = _in_place_of(reach, strangers, name, parts[name])
            yield Code.OTHER_COPY, name, copies + _built_elsewhere(reach, strangers, name)
        elif pin.is_named:  # a verdict names the libraries that it was reached with, so these must be true
            libraries = [file for file in files if file.role is Role.LINKED]
            yield Code.OTHER_COPY, name, _in_place_of(reach, libraries, name, Parts())
    if gate != "build":
        yield Code.OTHER_BUILD, "", _in_place_of_build(reach, gate)


def judge(reaches: Sequence[Reach], parts: dict[str, Parts]) -> Iterator[tuple[str, Judged]]:
    """Each finding with its gate. `parts` are those of each pin on trial, in any target of the cell."""
    reported: set[str] = set()
    for reach in reversed(reaches):
        for gate in reach.inputs:
            for code, pin, files in _of_gate(reach, gate, parts):
                if paths := sorted({file.path for file in files} - reported):
                    reported.update(paths)
                    yield gate, Judged("", "undecided", code, {"pin": pin, "files": paths})
