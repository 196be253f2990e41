"""The symbols that a build's shared libraries need and nothing was linked for.

A linker lets that pass in a shared library, so the build ends well and the library cannot be loaded.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from gpuvendor.errors import Unreadable
from gpuvendor.system.file_types import SHARED_LIBRARY

# The interpreter brings these, or a sanitizer's runtime in the program that loads the library.
_OF_THE_HOST = re.compile(r"_?Py|__(a|hwa|l|m|t|ub)san_|__sanitizer_")


def _dynamic(path: Path) -> Iterator[Any]:
    from elftools.elf.sections import SymbolTableSection

    from gpuvendor.analysis.machine_code import elf

    with suppress(Unreadable), elf.opened(path) as binary:  # a test's damaged sample is no library
        for table in binary.iter_sections("SHT_DYNSYM"):
            yield from table.iter_symbols() if isinstance(table, SymbolTableSection) else ()


def _is_unresolved(symbol: Any) -> bool:
    """A symbol that the linker finds in another library takes its type from there."""
    kind = symbol["st_shndx"], symbol["st_info"]["bind"], symbol["st_info"]["type"]
    return kind == ("SHN_UNDEF", "STB_GLOBAL", "STT_NOTYPE") and not _OF_THE_HOST.match(symbol.name)


def unresolved(binaries: Sequence[Path]) -> dict[str, str]:
    """Each with a library that needs it. One that another of the binaries exports is left out."""
    found = {
        symbol.name: path.name.encode(errors="replace").decode()
        for path in binaries
        if SHARED_LIBRARY.search(path.name)
        for symbol in filter(_is_unresolved, _dynamic(path))
    }
    if not found:
        return found
    exported = {
        symbol.name for path in binaries for symbol in _dynamic(path) if symbol["st_shndx"] != "SHN_UNDEF"
    }
    return {name: library for name, library in found.items() if name not in exported}
