"""Which of a pin's files a trial read, and which other copies of them."""

import functools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from gpuvendor.environments.run import PinFiles, RunEnvironment
from gpuvendor.system import file_types, trees
from gpuvendor.system.tracing import File, Process
from gpuvendor.verdict.results import PinUse

# These carry files about, or only look at them. What counts is who reads their copies.
_CARRIERS = re.compile(
    r"cp|mv|install|rsync|(bsd)?tar|g?zip|git(-.*)?|patch|ninja|cmake|(sha\d+|md5)sum|ranlib|ldd"
)
_NOT_CODE = re.compile(
    r"(?i)(^|/)((licen[cs]e|copying|notice|readme|changelog)[^/]*|cmakelists\.txt|(gnu)?makefile|\.[^/]+)$"
    r"|\.(cmake|mk|md|rst|pth)$|\.dist-info/"
)
_HEADER = re.compile(rf"\.({file_types.HEADERS})$|(^|/)include/(.*/)?[^./]+$")
ASIDE = re.compile(r"(^|/)(third_?party|3rdparty|extern(al)?|_?vendor|deps|tests?|examples?|samples?|docs?)/")
# CCCL ships these too, but cuda_fp16.h reads the toolkit's in every source that has no use for CCCL.
_TOOLKITS_OWN = re.compile(r"/include/nv/(target|detail/\w+)$")
_ROOTS = ("", "include", "inc", "src", "source", "python", "lib")
_COMMENT = re.compile(r"(?s)/\*.*?\*/|//[^\n]*")
_KEYWORDS = frozenset(re.findall(r"\w+", "pragma once define ifndef ifdef endif include if else import from"))
_COMPILER = re.compile(r"cc1\w*|clang[+\d-]*|cicc")
_SCRIPTING = re.compile(r"(python|perl)[\d.]*|sed|[gm]?awk|cat|g?make|(ba|da)?sh")
LINKER = re.compile(r"(^|-)(ld(\.\w+)?|lld|mold|nvlink)$")
LINKED = re.compile(r"\.(a|o|so(\.\d+)*)$")
LIBRARY = re.compile(r"(lib[^/.]+)\.(so(\.\d+)*|a)")


class Reader(NamedTuple):
    """A program, and the files that it read."""

    name: str
    read: Sequence[File]


def readers(processes: Iterable[Process]) -> list[Reader]:
    return [Reader(each.name, each.read) for each in processes if each.read]


def in_copy(seen: Sequence[Reader], side: RunEnvironment) -> tuple[str, ...]:
    """The files of the scratch copy that were read, by any program but git."""
    top = os.path.realpath(side.copy) + "/"
    paths = {file.path for reader in seen if reader.name != "git" for file in reader.read}
    return tuple(sorted(path.removeprefix(top) for path in paths if path.startswith(top)))


def edited(pins: Sequence[PinFiles]) -> Iterator[tuple[str, str]]:
    """Each dependency whose files are no longer the pin's, and the start of a sentence that says so.

    One that is gone cannot be read in the pin's place: zlib's configure step renames its own zconf.h.
    """
    for each in pins:
        present = trees.scan(Path(each.root), each.files)
        if names := [name for name in trees.differences(present, each.files) if name in present]:
            yield each.name, f"the trial changed {names[0]} of"


def of(
    seen: Sequence[Reader], side: RunEnvironment, other: Sequence[PinFiles], *, is_build: bool
) -> dict[str, PinUse]:
    """By dependency. `other` has the same dependencies as the other trial has them."""
    rivals = {each.name: each.files for each in other}
    roots = {each.name: os.path.realpath(each.root) + "/" for each in side.pins}
    is_compiling = is_build and any(_COMPILER.fullmatch(reader.name) for reader in seen)
    pins = [_Pin(pin, rivals.get(pin.name, {}), side, is_build, is_compiling, roots) for pin in side.pins]
    return {each.pin.name: each.use(part) for each, part in zip(pins, _shared_out(seen, pins), strict=True)}


def _shared_out(seen: Sequence[Reader], pins: Sequence["_Pin"]) -> list[Sequence[Reader]]:
    """For each pin, the reads that may bear on it: of files named like its own, and of the working tree.

    An image does not list its files, so it gets them all.
    """
    named: dict[str, list[int]] = {}
    for number, each in enumerate(pins):
        for name in {*each.namesakes, *(name for name, _ in each.superseded)}:
            named.setdefault(name, []).append(number)
    parts: list[list[Reader]] = [[] for _ in pins]
    original = pins[0].side.original if pins else ""
    for reader in seen:
        read: dict[int, list[File]] = {}
        for file in reader.read:
            is_original = original and file.path.startswith(original)
            for number in range(len(pins)) if is_original else named.get(file.path.rpartition("/")[2], ()):
                read.setdefault(number, []).append(file)
        for number, files in read.items():
            parts[number].append(Reader(reader.name, files))
    return [seen if each.is_image else part for each, part in zip(pins, parts, strict=True)]


class _Pin:
    def __init__(
        self,
        pin: PinFiles,
        rival: trees.Index,
        side: RunEnvironment,
        is_build: bool,
        is_compiling: bool,
        roots: dict[str, str],
    ) -> None:
        self.pin, self.side, self.is_build, self.is_compiling = pin, side, is_build, is_compiling
        self.root, self.folder = roots[pin.name], os.path.realpath(side.folder) + "/"
        self.neighbours = tuple(root for name, root in roots.items() if name != pin.name)
        self.homes = (self.folder, *(os.path.realpath(each) + "/" for each in side.place.folders))
        self.is_image = bool(side.place.container and side.place.container.root == pin.root)
        self.namesakes: dict[str, list[str]] = {}
        for name in pin.files:
            self.namesakes.setdefault(name.rpartition("/")[2], []).append(name)
        self.is_all_scripts = all(map(_NOT_CODE.search, pin.files))
        self.superseded = {
            (name.rpartition("/")[2], file.sha256)
            for name, file in rival.items()
            if pin.files.get(name) != file and not _NOT_CODE.search(name)
        }
        self.own = functools.cache(self._own)
        self.stands_for = functools.cache(self._stands_for)

    def use(self, seen: Sequence[Reader]) -> PinUse:
        read: set[str] = set()
        others: set[str] = set()
        altered: set[str] = set()
        forks: set[str] = set()
        for reader in seen:
            if _CARRIERS.fullmatch(reader.name) and not (self.is_all_scripts and reader.name == "cmake"):
                continue
            own = {name for file in reader.read for name in self.own(file)}
            code = {name for name in own if self.is_all_scripts or not _NOT_CODE.search(name)}
            read |= code - {name for name in code if self.is_compiling and _is_looked_up(reader, name)}
            for file in reader.read:
                if file.path.startswith(self.root):
                    pinned = self.pin.files.get(name := file.path.removeprefix(self.root))
                    altered |= {name} if pinned and file.sha256 not in ("", pinned.sha256) else set()
                # A wrapper may have the name of the header that it includes.
                elif (name := self.stands_for(file)) and name not in own:
                    is_tools = self.is_build and LIBRARY.fullmatch(Path(name).name)
                    others |= set() if is_tools and not LINKER.search(reader.name) else {file.path}
            alike = {file.path for file in reader.read if self._is_projects(file) and self.stands_for(file)}
            forks |= alike if len(alike) < len(code) else set()
        # The compiler and the linker load libraries such as zstd for their own use.
        is_incidental = self.is_build and all(
            ".so" in name and LIBRARY.fullmatch(Path(name).name) for name in read
        )
        if is_incidental and any(map(_HEADER.search, self.pin.files)):
            read = set()
        return PinUse(tuple(sorted(read)), tuple(sorted(others - forks)), tuple(sorted(altered)))

    def _is_staged(self, file: File) -> bool:
        return self.side.namesakes.get(file.path.removeprefix(self.folder)) == file.sha256

    def _is_projects(self, file: File) -> bool:
        """A project may keep its own fork of a header and use the pin beside it, as Redis does with sds.h."""
        if not self._is_staged(file) or file.path.startswith(self.neighbours):
            return False
        return (file.path.rpartition("/")[2], file.sha256) not in self.superseded

    def _same(self, file: File) -> list[str]:
        if not (names := self.namesakes.get(file.path.rpartition("/")[2], [])):
            return []
        sha256 = file.sha256 or content(file.path)
        return [name for name in names if self.pin.files[name].sha256 == sha256]

    def _own(self, file: File) -> list[str]:
        """The pin's files that this is, or is a copy of. One that was there before does not count."""
        if file.path.startswith(self.root):
            name = file.path.removeprefix(self.root)
            return [name] if name in self.pin.files or self.is_image else []
        base = file.path.rpartition("/")[2]
        is_patched = (file.path.removeprefix(self.folder), file.sha256) in self.side.patched
        if is_patched and (base, file.sha256) not in self.superseded:
            return [name for name in self.namesakes.get(base, ()) if file.path.endswith(f"/{name}")]
        names = [] if file.path.startswith(self.neighbours) else self._same(file)
        if names and Path(file.path).exists():
            is_made = file.path.startswith(self.homes) and not self._is_staged(file)
            return names if is_made and Path(file.path).stat().st_size else []
        return names

    def _stands_for(self, file: File) -> str:
        """The pin's file of which this is another version, if any."""
        path = PurePosixPath(file.path)
        if self.side.original and path.is_relative_to(self.side.original):
            staged = os.path.realpath(self.side.copy / path.relative_to(self.side.original))
            if staged.startswith(self.root):
                return staged.removeprefix(self.root)
        if self._same(file) or _TOOLKITS_OWN.search(file.path):
            return ""
        is_superseded = (path.name, file.sha256) in self.superseded and not file.path.startswith(
            self.neighbours
        )
        if is_superseded and _words(file.path) != frozenset():
            return next(iter(self.namesakes.get(path.name, ())), path.name)
        names = (name for name in self.namesakes.get(path.name, ()) if not ASIDE.search(name))
        return next((name for name in names if self._is_version(path, name)), "")

    def _is_version(self, path: PurePosixPath, name: str) -> bool:
        """Whether a namesake is included or imported by the same name, and is much alike."""
        folder = name.rpartition("/")[0]
        if LIBRARY.fullmatch(path.name):
            return "stubs" not in path.parts
        if Path(folder).name == path.parent.name == "bin" and self.pin.files[name].kind == "program":
            return True
        if name.endswith(".py"):
            top = "" if str(path).endswith(f"-packages/{name}") else "|^(src|python|lib)/"
            module = re.sub(f"^(.*/)?site-packages/{top}", "", name)
            home = str(path).removesuffix(f"/{module}")
            is_top = home != str(path) and not Path(home, "__init__.py").exists()
            if not is_top or module in ("setup.py", "conftest.py", "__init__.py"):
                return False
            if home.endswith("-packages"):
                return _words(str(path)) != frozenset()
        elif not _HEADER.search(name):
            return False
        elif folder not in _ROOTS and (Path(folder).name != path.parent.name or path.parent.name in _ROOTS):
            return Path(folder).name == "include" and _are_alike(str(path), self.root + name, 0.6)
        return _are_alike(str(path), self.root + name, 0.3)


def _is_looked_up(reader: Reader, name: str) -> bool:
    """A build script may read a header for its version, and compile nothing against it."""
    is_version = "version" in name.rpartition("/")[2].lower() and _SCRIPTING.fullmatch(reader.name)
    return bool(_HEADER.search(name) and (is_version or reader.name in ("grep", "head")))


def content(path: str) -> str:
    real = Path(os.path.realpath(path))
    file = trees.scan(real.parent, [real.name]).get(real.name)
    return file.sha256 if file else ""


def _words(path: str) -> frozenset[str] | None:
    try:
        code = _COMMENT.sub("", Path(path).read_text(errors="replace"))
    except OSError:
        return None
    return frozenset(re.findall(r"\w+" if len(code) < 16 else r"[A-Za-z_]\w*", code)) - _KEYWORDS


def _are_alike(one: str, other: str, share: float) -> bool:
    """By the names that they use. One that is gone cannot be shown to be a stranger."""
    first, second = _words(one), _words(other)
    return first is None or second is None or len(first & second) > share * len(first | second)
