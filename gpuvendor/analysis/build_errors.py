"""Every error in a build's log, with the line of the project's own that leads to it."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from gpuvendor.analysis import diagnostics
from gpuvendor.system import console

_PLACE = r"(?P<file>[^\s:(][^:]*?)(?::(?P<line>\d+)(?::\d+)?|\((?P<nvcc_line>\d+)\))"
_ERROR = re.compile(
    rf"{_PLACE}: (?:(?:fatal|catastrophic|internal compiler) )?"
    r"(?P<kind>error|warning|Error)(?: #[\w-]+)?: (?P<text>.*)"
)
_UNDEFINED = re.compile(
    r"(?:\S*ld\S*: )?(?P<file>[^\s:]+):(?:(?P<line>\d+)|\S*): "
    r"(?P<text>undefined reference to .*)"
)
# GCC traces a template before its error, and a macro after it. Clang and nvcc trace both after it.
_BEFORE = re.compile(rf"{_PLACE}: +(?:(?:recursively )?required (?:from|by)|in .constexpr. expansion of) ")
_AFTER = re.compile(rf"{_PLACE}: (?:note: (?:in|while) (?!definition)|here$)")
_NVCC_AFTER = re.compile(r"at line (?P<line>\d+) of (?P<file>.+)$")
_INCLUDED = re.compile(rf"(?:In file included )?from {_PLACE}[:,]$")
_NEW_CONTEXT = re.compile(r"[^:]+: (?:In |At global scope|At top level)")
_SUGGESTION = re.compile(r"; did you mean .*")


class Place(NamedTuple):
    file: str
    line: int


class Error(NamedTuple):
    cause: str
    own: Place | None  # in the project's files, if anything leads from them to the error
    other: Place | None  # where the compiler puts it, if that is not in them


def _place(found: re.Match[str]) -> Place:
    groups = found.groupdict()
    return Place(found["file"], int(groups["line"] or groups.get("nvcc_line") or 0))


def _raw(log: str) -> Iterator[tuple[str, list[Place], list[Place]]]:
    """The text of each error, its place and those that instantiate it, and the places that include it."""
    before: list[Place] = []
    including: list[Place] = []
    places: list[Place] = []
    was_including = False
    for line in diagnostics.log_lines(log):
        included = _INCLUDED.match(line)
        if included:
            including = including if was_including else []
            # GCC goes from the header outwards, and Clang from the source inwards.
            including.insert(0 if line.startswith("In file") else len(including), _place(included))
        elif _NEW_CONTEXT.match(line):
            before, places = [], []
        elif found := _ERROR.match(line) or _UNDEFINED.match(line):
            places = [_place(found), *before]
            if found.groupdict().get("kind") != "warning":
                yield found["text"], places, including
        elif found := _BEFORE.match(line):
            before.append(_place(found))
        elif found := _AFTER.match(line) or _NVCC_AFTER.search(line):
            places.append(_place(found))
        elif line.startswith(("make", "gmake", "ninja: ")):  # one compiler's output has ended
            before, including, places = [], [], []
        was_including = bool(included)


def errors(log: str, own_name: Callable[[str], str | None]) -> list[Error]:
    """`own_name` gives a path's name in the project, or None for a file of a dependency or of the machine."""
    found = []
    for text, places, including in list(_raw(log)):
        named = ((own_name(place.file), place.line) for place in (*places, *including))
        own = next((Place(name, line) for name, line in named if name), None)
        cause = console.one_line(_SUGGESTION.sub("", re.sub("[\u2018\u2019]", "'", text)))
        found.append(Error(cause, own, None if own_name(places[0].file) else places[0]))
    return list(dict.fromkeys(found))
