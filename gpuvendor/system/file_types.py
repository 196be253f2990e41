"""Telling sources, headers and compiled code from other files."""

import re
from pathlib import Path

# Suffixes, as alternatives of a regular expression.
SOURCES = "c|cc|cpp|cxx|cu|hip"
HEADERS = "h|hh|hpp|hxx|cuh|inc|inl|ipp|tcc"

SHARED_LIBRARY = re.compile(r"\.so(\.\d+)*$")


def is_compiled(path: Path) -> bool:
    """Whether it is an ELF file or a static library."""
    with path.open("rb") as file:
        return file.read(4) in (b"\x7fELF", b"!<ar")
