"""What each path of a trace is to one trial: whose file it is, and by which name it is asked for."""

import functools
import os
import posixpath
from collections.abc import Collection, Iterator
from pathlib import Path

from gpuvendor.environments.run import PinFiles, RunEnvironment
from gpuvendor.system import cache, file_types, trees
from gpuvendor.system.tracing.trace import PIPE
from gpuvendor.verdict.graph import Origin, PinFile, Role

_EMPTY = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"  # the digest of no bytes


def folder_name(path: str | Path) -> str:
    """A folder as the start of the paths that a trace has for its files."""
    return os.path.realpath(path) + "/"


def digest(path: str) -> str:
    """The digest of a file as it is now; empty if it is gone."""
    file = trees.scan(Path(path).parent, [Path(path).name]).get(Path(path).name)
    return file.sha256 if file else ""


def library_name(path: str) -> str:
    """Such as `libcudnn`. A stub is only there to be linked against, and stands in for nothing."""
    name = posixpath.basename(path)
    is_named = name.startswith("lib") and file_types.is_library(name) and "/stubs/" not in f"/{path}"
    return name.partition(".")[0] if is_named else ""


class Labels:
    def __init__(self, side: RunEnvironment) -> None:
        self.side, self.pins = side, {pin.name: pin for pin in side.pins}
        self.folder, self.copy = folder_name(side.folder), folder_name(side.copy)
        self.cache = folder_name(cache.root())
        # Where other trials have their copies of the project. The suite has none, and builds there itself.
        self.trials = (f"{self.cache}slots/",) if side.original else ()
        self.roots: dict[str, list[PinFiles]] = {}  # one environment may hold several pins
        self.by_last_name: dict[str, list[PinFile]] = {}
        self.libraries: dict[str, list[PinFile]] = {}
        self._given = {pin.name: folder_name(pin.root) for pin in side.pins}
        for pin in side.pins:
            for root in self.folders_of(pin):
                self.roots.setdefault(root, []).append(pin)
            for name in pin.files:
                self.by_last_name.setdefault(posixpath.basename(name), []).append(PinFile(pin.name, name))
                if library := library_name(name):
                    self.libraries.setdefault(library, []).append(PinFile(pin.name, name))
        self._roots_above = functools.cache(self._find_roots)

    def folders_of(self, pin: PinFiles) -> list[str]:
        """Where the trial was given a pin, and where its build downloaded it."""
        return [self._given[pin.name], *(f"{self.folder}{folder}/" for folder in pin.downloads)]

    def _find_roots(self, folder: str) -> tuple[str, ...]:
        above = self._roots_above(posixpath.dirname(folder)) if folder.strip("/") else ()
        return (f"{folder}/", *above) if f"{folder}/" in self.roots else above

    def pinned(self, path: str) -> tuple[PinFile, ...]:
        """The pins' files that lie at this path. An image does not list its files, and has all below it."""
        container = self.side.place.container
        found = []
        for root in self._roots_above(posixpath.dirname(path)):
            name = path.removeprefix(root)
            for pin in self.roots[root]:
                if name in pin.files or (container and container.root == pin.root):
                    found.append(PinFile(pin.name, name))
        return tuple(found)

    def pinned_digest(self, file: PinFile) -> str:
        known = self.pins[file.pin].files.get(file.name)
        return known.sha256 if known else ""

    def home(self, path: str) -> str:
        """The name of the pin that holds a path, or the scratch copy; nothing for any other file."""
        container = self.side.place.container
        if container and path.startswith(container.root):
            return ""
        if pinned := self.pinned(path):
            return pinned[0].pin
        return self.copy if path.startswith(self.copy) else ""

    def shown(self, path: str) -> str:
        """A path as the graph has it: the same in both trials, and on another machine."""
        if path.startswith(self.copy):
            path = path.removeprefix(self.copy)
        elif path.startswith(self.folder):
            path = "../" + path.removeprefix(self.folder)
        return printable(path)

    def origin(self, path: str) -> Origin:
        if path.startswith(PIPE):
            return Origin.PIPE
        if path.startswith(self.folder):
            return Origin.COPY if path.startswith(self.copy) else Origin.TRIAL
        if path.startswith(self.trials):
            return Origin.OTHER_TRIAL
        return Origin.WORKING_TREE if self._in_copy(path) else Origin.OUTSIDE

    def _in_copy(self, path: str) -> str:
        """For a file of the working tree, its place in the scratch copy, if a trial should have it."""
        top = f"{self.side.original}/"
        if not self.side.original or not path.startswith(top) or path.startswith(self.cache):
            return ""
        twin = self.copy + path.removeprefix(top)
        is_wanted = Path(twin).is_file() or self._roots_above(posixpath.dirname(twin))
        return twin if is_wanted and "/.git/" not in path else ""

    def is_unlike_copy(self, path: str) -> bool:
        return trees.identify(Path(path)) != trees.identify(Path(self._in_copy(path)))

    def module_name(self, path: str, seen: Collection[str]) -> str:
        """Such as `torch/nn/init.py`: from the outermost of the packages that hold it."""
        top = posixpath.dirname(path)
        while top.strip("/") and (f"{top}/__init__.py" in seen or Path(top, "__init__.py").exists()):
            top = posixpath.dirname(top)
        return path.removeprefix(top).lstrip("/")

    def namesakes(self, role: Role, name: str) -> Iterator[PinFile]:
        """The pins' files that could answer to a name."""
        if role is Role.LINKED:  # cuDNN comes in parts, such as libcudnn_ops
            yield from self.libraries.get(name) or self.libraries.get(name.partition("_")[0], [])
            return
        for file in self.by_last_name.get(posixpath.basename(name), ()):
            is_in_package = f"{file.name.removesuffix(name)}__init__.py" in self.pins[file.pin].files
            if f"/{file.name}".endswith(f"/{name}") and not (role is Role.IMPORTED and is_in_package):
                yield file

    def copies(self, path: str, sha256: str, namesakes: Collection[PinFile]) -> tuple[PinFile, ...]:
        """The pins' files of which this is a copy. All empty files are alike, so they are no copies."""
        candidates = dict.fromkeys([*self.by_last_name.get(posixpath.basename(path), ()), *namesakes])
        same = tuple(file for file in candidates if self.pinned_digest(file) == sha256)
        return same if sha256 != _EMPTY else tuple(file for file in same if file in namesakes)


def printable(text: str) -> str:
    """Text that can be stored, though a file's name need not be UTF-8."""
    return text if text.isascii() else os.fsencode(text).decode(errors="backslashreplace")
