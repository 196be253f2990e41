"""Telling sources, headers and compiled code from other files."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

# Suffixes, as alternatives of a regular expression.
SOURCES = "c|cc|cpp|cxx|cu|hip"
HEADERS = "h|hh|hpp|hxx|cuh|inc|inl|ipp|tcc"

SHARED_LIBRARY = re.compile(r"\.so(\.\d+)*$")

_SOURCE_SUFFIXES = tuple(f".{suffix}" for suffix in SOURCES.split("|"))
_HEADER_SUFFIXES = tuple(f".{suffix}" for suffix in HEADERS.split("|"))
# What compilers write, besides programs and libraries. Not all of it is ELF.
_OBJECT_SUFFIXES = (".o", ".bc", ".cubin", ".fatbin", ".hsaco", ".ll", ".mlir", ".ptx", ".spv")


def is_compiled(path: Path) -> bool:
    """Whether it is an ELF file or a static library."""
    with path.open("rb") as file:
        return file.read(4) in (b"\x7fELF", b"!<ar")


def compiled_among(paths: Iterable[str]) -> set[str]:
    """Those that are there, and that a compiler or a linker may have written."""
    present = (path for path in paths if Path(path).is_file() and os.access(path, os.R_OK))
    return {path for path in present if is_object(path) or is_compiled(Path(path))}


def is_source(name: str) -> bool:
    return name.endswith(_SOURCE_SUFFIXES)


def is_header(name: str) -> bool:
    return name.endswith(_HEADER_SUFFIXES)


def is_object(name: str) -> bool:
    return name.endswith(_OBJECT_SUFFIXES)


def is_library(name: str) -> bool:
    return name.endswith(".a") or (".so" in name and bool(SHARED_LIBRARY.search(name)))
