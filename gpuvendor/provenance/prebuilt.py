"""Libraries that a build linked in place of a pin's sources, such as the system's or one kept in the project.

The pin's headers were read, so the pin seems used. Such a library has no file name in common with the pin.
It is known by its functions: most of them are defined in files of the pin that the build did not read.
"""

import os
import re
import shutil
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from gpuvendor.environments.run import PinFiles
from gpuvendor.provenance import use
from gpuvendor.system import cache, file_types, process, trees

_CODE = re.compile(rf"\.({file_types.SOURCES}|{file_types.HEADERS})$")
_SOURCE = re.compile(rf"\.({file_types.SOURCES})$")
# A line that is not indented, with a name, its parameters and then a body, or their types as in old C.
_DEFINITION = re.compile(
    rb"(?m)^(?:[^\s#/][^\n;(]{0,200}?)?\b(\w+) ?\((?:[^;{]{0,1000}\{|\w+(?:, \w+)*\)\n +\w)"
)
_FUNCTION = re.compile(r"(?m)^\w+ T (?:[^(\n]*[: ~])?(\w+)(?:\[abi:\w+\])?(?:[(@].*)?$")
_RUNTIME = re.compile(
    r"/(gcc|clang)/|/(S?crt\w*\.o|ld-linux|lib(c|m|mvec|dl|rt|pthread|gcc\w*|stdc\+\+)[._-])"
)
SHARE = 0.5


def _definitions(pin: PinFiles) -> dict[str, set[bytes]]:
    """The names of the functions that each file defines."""
    note = cache.note("definitions", trees.name_of(pin.files))
    if (known := cache.load(note, dict[str, set[bytes]])) is None:
        paths = {
            name: Path(pin.root, name) for name in pin.files if _CODE.search(name) and name.isprintable()
        }
        known = {
            name: set(_DEFINITION.findall(path.read_bytes()))
            for name, path in paths.items()
            if not use.ASIDE.search(name) and path.is_file()
        }
        cache.store(note, known)
    return known


def _functions(library: str) -> set[bytes]:
    dynamic = ["--dynamic"] * (".so" in Path(library).name)
    listed = process.capture(["nm", "--defined-only", "--extern-only", "--demangle", *dynamic, library])
    return {name.encode() for name in _FUNCTION.findall(listed.out)} - {b"main", b"_init", b"_fini"}


def _is_needed(library: str, outputs: Sequence[Path]) -> bool:
    """The linker also loads libraries for its own use, such as zlib."""
    from gpuvendor.system import binaries  # which is slow to import

    stem, shared, _ = Path(library).name.partition(".so")
    needed = (name for path in outputs if path.is_file() for name in binaries.needed(path))
    return not shared or any(stem.startswith(Path(name).name.partition(".so")[0]) for name in needed)


def linked(
    seen: Sequence[use.Reader], pin: PinFiles, read: Collection[str], outputs: Sequence[Path]
) -> Iterator[str]:
    """`read` are the pin's files that the build read."""
    if not any(
        _SOURCE.search(name) and not use.ASIDE.search(name) and name not in read for name in pin.files
    ):
        return
    objects = {os.path.realpath(path) for path in outputs if path.suffix == ".o"}
    root = os.path.realpath(pin.root) + "/"
    inputs = {
        file.path for reader in seen if use.LINKER.search(reader.name) for file in reader.read
    } - objects
    libraries = [
        path
        for path in inputs
        if use.LINKED.search(path) and not _RUNTIME.search(path) and root not in path and Path(path).is_file()
    ]
    if not read or not libraries or not shutil.which("nm"):
        return
    defined = _definitions(pin)
    unbuilt = set[bytes]().union(*defined.values()).difference(*(defined.get(name, ()) for name in read))
    for library in sorted(libraries) if unbuilt else ():
        functions = _functions(library)
        if len(functions & unbuilt) > SHARE * len(functions) and _is_needed(library, outputs):
            yield library
