"""The folders in which a build's programs and libraries look for shared libraries by themselves."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from gpuvendor.analysis import machine_code
from gpuvendor.errors import Unreadable


def folders(outputs: Iterable[Path], cwd: Path) -> set[Path]:
    """Their real paths. A relative one starts at `cwd`."""
    linked = (path for path in outputs if path.suffix != ".o" and machine_code.is_binary(path))
    found = set()
    for path in linked:
        for entry in _entries(path):
            stated = entry.replace("${ORIGIN}", "$ORIGIN").replace("$ORIGIN", str(path.parent))
            found.add(Path(os.path.realpath(cwd / stated)))
    return found


def _entries(path: Path) -> Iterator[str]:
    from elftools.elf.dynamic import DynamicSection

    from gpuvendor.analysis.machine_code import elf

    with suppress(Unreadable), elf.opened(path) as binary:  # a test's damaged sample is no library
        for section in binary.iter_sections("SHT_DYNAMIC"):
            for tag in section.iter_tags() if isinstance(section, DynamicSection) else ():
                stated = getattr(tag, "runpath", "") or getattr(tag, "rpath", "")
                yield from filter(None, stated.split(":"))
