"""Whose functions a build's outputs define, and which of a pin's they take from a library made elsewhere.

A symbol belongs to whoever's files have its name as a word. That needs no parser of C.
"""

import posixpath
import re
import shutil
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from gpuvendor.environments.run import PinFiles
from gpuvendor.provenance.history import History
from gpuvendor.provenance.labels import Labels, printable
from gpuvendor.system import file_types, process

_WORD = re.compile(rb"\w+")
_FILES_AT_ONCE = 200
_FUNCTION, _UNDEFINED = "T", "U"  # nm's letters. A template or an inline function has another


class _Symbol(NamedTuple):
    letter: str
    name: str  # demangled

    @property
    def function(self) -> str:
        """The name without its parameters, whose types may be a pin's and change with it."""
        return self.name.partition("(")[0].partition("[")[0].partition("<")[0]

    @property
    def word(self) -> bytes:
        return self.function.rpartition(":")[2].rpartition(" ")[2].encode()


def _listed(binaries: Collection[str]) -> set[_Symbol]:
    """The functions that some binaries export or need. A shared library may have only a dynamic table."""
    found: set[_Symbol] = set()
    shared = sorted(filter(file_types.SHARED_LIBRARY.search, binaries))
    for options, paths in ((["--dynamic"], shared), ([], sorted(set(binaries) - set(shared)))):
        for start in range(0, len(paths), _FILES_AT_ONCE):
            argv = ["nm", "--extern-only", "--demangle", *options, *paths[start : start + _FILES_AT_ONCE]]
            for line in process.capture(argv).out.splitlines():
                letter, _, name = line.lstrip("0123456789abcdef").strip().partition(" ")
                if letter in (_FUNCTION, _UNDEFINED):
                    found.add(_Symbol(letter, printable(name.partition("@")[0])))
    return found


def _named_in(paths: Iterable[str | Path], words: set[bytes]) -> set[bytes]:
    """Those of the words that one of the files has."""
    found: set[bytes] = set()
    for path in map(Path, paths):
        if found == words:
            break
        if path.is_file():
            found |= words.intersection(_WORD.findall(path.read_bytes()))
    return found


class Symbols:
    def __init__(self, history: History, labels: Labels) -> None:
        self.history, self.labels = history, labels
        self.written, read = history.trace.written(), history.trace.read()
        self.texts = [
            path for path in sorted(read) if file_types.is_header(path) or file_types.is_source(path)
        ]
        self.libraries = {path for path in read if file_types.is_library(path) or path.endswith(".o")}
        self.has_nm = bool(shutil.which("nm"))
        self.objects = {path for path in history.compiled if path.endswith(".o")}

    def _of_pin(self, pin: PinFiles) -> list[str]:
        """The pin's headers and sources that the build read, in its folder or as copies."""
        digests = {file.sha256 for file in pin.files.values()}
        seen = self.history.trace.digests
        return [path for path in self.texts if not digests.isdisjoint(seen.get(path, ()))]

    def defined(self) -> dict[str, bool]:
        """The functions of the outputs that the project's files name, and whether no pin's file does."""
        own = [path for path in self.texts if self.labels.home(path) == self.labels.copy]
        own = [path for path in own if path not in self.written]
        if not own or not self.has_nm:
            return {}
        # A linker may drop a function that nothing calls, so the objects speak where there are any.
        functions = [
            symbol for symbol in _listed(self.objects or self.history.compiled) if symbol.letter == _FUNCTION
        ]
        words = _named_in(own, {symbol.word for symbol in functions})
        shared = _named_in((path for pin in self.labels.side.pins for path in self._of_pin(pin)), words)
        return {symbol.function: symbol.word not in shared for symbol in functions if symbol.word in words}

    def implemented(self) -> dict[str, list[tuple[str, str]]]:
        """The libraries that define functions which only a pin's headers declare.

        Each has that pin's name, and its folders whose sources name such a function.
        """
        found: dict[str, list[tuple[str, str]]] = {}
        pins = [pin for pin in self.labels.side.pins if any(map(file_types.is_source, pin.files))]
        if not pins or not self.has_nm:
            return found
        wanted = _listed(self.history.compiled)
        for pin in pins:
            headers = set(filter(file_types.is_header, self._of_pin(pin)))
            declared = _named_in(headers, {symbol.word for symbol in wanted})
            others = (
                path for path in self.history.headers - headers if self.labels.home(path) != self.labels.copy
            )
            declared -= _named_in(others, declared)
            names = {symbol.name for symbol in wanted if symbol.word in declared}
            if not names:
                continue
            for library in sorted(self._linked()):
                given = {
                    item.word
                    for item in _listed([library])
                    if item.letter == _FUNCTION and item.name in names
                }
                if given:
                    found.setdefault(library, []).extend(
                        (pin.name, folder) for folder in self._folders(pin, given)
                    )
        return found

    def _linked(self) -> set[str]:
        """The libraries and objects that were read by a process that wrote a program or a library."""
        products = self.history.compiled - self.objects
        linkers = (step for step in self.history.trace.processes if not products.isdisjoint(step.writes))
        inputs = self.libraries.intersection(path for step in linkers for path in step.reads)
        made_here = {path for path in inputs & self.written if path.endswith(".o")}
        return {path for path in inputs - made_here if not self.labels.pinned(path)}

    def _folders(self, pin: PinFiles, words: set[bytes]) -> set[str]:
        sources = filter(file_types.is_source, pin.files)
        return {
            printable(posixpath.dirname(name)) for name in sources if _named_in([Path(pin.root, name)], words)
        }
