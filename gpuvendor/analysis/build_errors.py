"""Every error and warning in a build's log, with the line of the project's own that leads to it."""

import functools
import os
import re
from collections.abc import Callable, Container, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from gpuvendor.analysis.diagnostics import LOCATED, PLACE, log_lines
from gpuvendor.environments.run import RunEnvironment
from gpuvendor.system import console
from gpuvendor.verdict.results import Diagnostic, Line

LIMIT = 500  # errors of one build; those past it mostly follow from earlier ones

_UNDEFINED = re.compile(
    r"(?:\S*ld\S*: )?(?P<file>[^\s:]+):(?:(?P<line>\d+)|\S*): "
    r"(?P<text>undefined reference to .*)"
)
# GCC traces a template before its error, and a macro after it. Clang and nvcc trace both after it.
_BEFORE = re.compile(rf"{PLACE}: +(?:(?:recursively )?required (?:from|by)|in .constexpr. expansion of) ")
_AFTER = re.compile(rf"{PLACE}: (?:note: (?:in|while) (?!definition)|here$)")
_NVCC_AFTER = re.compile(r"at line (?P<line>\d+) of (?P<file>.+)$")
_NVCC_END = re.compile(r'errors? detected in the compilation of "(?P<file>.+)"')
_INCLUDED = re.compile(rf"(?:In file included )?from {PLACE}[:,]$")
_NEW_CONTEXT = re.compile(r"[^:]+: (?:In |At global scope|At top level)")
_FOLDERS = re.compile(r"(?<![\w.])\.{0,2}(?:/[\w.+@~-]+)+/(?=[\w.+-])")
_SUGGESTION = re.compile(r"; did you mean .*")
_QUOTED = re.compile(r"'[^']*'|\"[^\"]*\"")
_ALIAS = re.compile(r" [{(]aka [^']*'[^']*'[})]")


class Files(NamedTuple):
    """Tells whose file a path in a log is."""

    top: Path  # of the scratch copy
    folder: str  # in which the build began
    names: Container[str]  # of the files in the copy, the pins' among them
    pins: Mapping[str, str]  # the name of each, by its folder

    @classmethod
    def of(cls, side: RunEnvironment, names: Container[str]) -> "Files":
        pins = {pin.root: pin.name for pin in side.pins}
        pins |= {f"{side.folder}/{folder}": pin.name for pin in side.pins for folder in pin.downloads}
        return cls(side.copy, side.cwd, names, pins)

    def name(self, path: str, *, by_pin: bool = False) -> tuple[str, bool]:
        """A short name for a file, and whether it is the project's own.

        A pin's file is NAME/FILE, if it lies outside the copy or `by_pin` is given.
        """
        # A path that is still relative starts at the root, or at a build folder below it.
        whole = os.path.normpath(Path(self.folder, re.sub(r"^(\.\./)+", "", path)))
        pin = next((root for root in self.pins if whole.startswith(f"{root}/")), None)
        name = whole.removeprefix(f"{self.top}/")
        if pin and (by_pin or name == whole):
            return self.pins[pin] + whole.removeprefix(pin), False
        return (name, not pin) if name in self.names else (path.removeprefix(f"{self.top}/"), False)


@dataclass
class _Raw:
    text: str
    places: list[Line]  # its own, and those that instantiate it
    including: list[Line]
    column: str | None  # nvcc and the linker give none
    source: str = ""  # which nvcc names after a source's last error, and in place of the #include lines


Includer = Callable[[str, str], Line]  # the project's last #include on the way from a source to a header


def _place(found: re.Match[str], folders: list[str]) -> Line:
    groups = found.groupdict()
    file = os.path.normpath(Path(folders[-1], found["file"])) if folders else found["file"]
    return Line(file, int(groups.get("line") or groups.get("nvcc_line") or 0))


def _raw(log: str, *, are_warnings: bool) -> Iterator[_Raw]:
    """Each error, or each warning. Later lines of the log add to one that has been yielded."""
    without_source: list[_Raw] = []
    before: list[Line] = []
    including: list[Line] = []
    places: list[Line] = []
    folders: list[str] = []
    was_including = False
    for line in log_lines(log):
        included = _INCLUDED.match(line)
        if included:
            including = including if was_including else []
            # GCC goes from the header outwards, and Clang from the source inwards.
            including.insert(0 if line.startswith("In file") else len(including), _place(included, folders))
        elif _NEW_CONTEXT.match(line):
            before, places = [], []
        elif found := LOCATED.match(line) or _UNDEFINED.match(line):
            places = [_place(found, folders), *before]
            if (found.groupdict().get("kind") == "warning") == are_warnings:
                yield (error := _Raw(found["text"], places, including, found.groupdict().get("column")))
                if found.groupdict().get("nvcc_line"):
                    without_source.append(error)
        elif found := _NVCC_END.search(line):
            for error in without_source:
                error.source = _place(found, folders).file
            without_source = []
        elif found := _BEFORE.match(line):
            before.append(_place(found, folders))
        elif found := _AFTER.match(line) or _NVCC_AFTER.search(line):
            places.append(_place(found, folders))
        elif line.startswith(("make", "gmake", "ninja: ")):  # one compiler's output has ended
            before, including, places = [], [], []
            if entered := re.search(r"Entering directory [`'](.*)'$", line):
                folders.append(entered[1])
            elif "Leaving directory" in line:
                del folders[-1:]
        was_including = bool(included)


def _diagnostics(
    log: str, files: Files, includer: Includer | None, *, are_warnings: bool
) -> tuple[Diagnostic, ...]:
    found = []
    first_causes: dict[tuple[object, ...], str] = {}
    name = functools.cache(functools.partial(files.name, by_pin=are_warnings))
    for error in list(_raw(log, are_warnings=are_warnings)):
        named = [(*name(place.file), place.number) for place in (*error.places, *error.including)]
        own = next((Line(file, number) for file, is_own, number in named if is_own), None)
        file, is_own, number = named[0]
        if not own and includer and error.source and name(error.source)[1]:
            own = includer(name(error.source)[0], file)
        cause = console.one_line(_SUGGESTION.sub("", re.sub("[\u2018\u2019]", "'", error.text)))
        if not are_warnings and (error.column or len(error.places) > 1):
            # Each instantiation of a template repeats an error at the same place, with its own types.
            wording = _QUOTED.sub("", _ALIAS.sub("", cause))
            cause = first_causes.setdefault((file, number, error.column, wording), cause)
        found.append(Diagnostic(cause, own, None if is_own else Line(file, number)))
    return tuple(dict.fromkeys(found))


def errors(log: str, files: Files, includer: Includer | None = None) -> tuple[Diagnostic, ...]:
    return _diagnostics(log, files, includer, are_warnings=False)[:LIMIT]


def warnings(log: str, files: Files) -> tuple[Diagnostic, ...]:
    """With no folders in their texts, since each pin is built in its own."""
    found = _diagnostics(log, files, None, are_warnings=True) if "warning" in log else ()
    return tuple(warning._replace(cause=_FOLDERS.sub("", warning.cause)) for warning in found)


def has_deprecation(log: str) -> bool:
    return any("deprecat" in warning.text.lower() for warning in _raw(log, are_warnings=True))
