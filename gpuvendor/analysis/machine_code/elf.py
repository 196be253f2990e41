"""What both backends need of ELF."""

import hashlib
import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.construct import ConstructError
from elftools.elf.elffile import ELFFile

from gpuvendor.errors import Unreadable

_DAMAGE = (ELFError, ConstructError, struct.error, ValueError, OverflowError, MemoryError, AssertionError)


class NotLinked(Unreadable):
    """An object whose device code becomes machine code only when it is linked."""


@contextmanager
def opened(path: Path) -> Iterator[ELFFile]:
    try:
        with path.open("rb") as file:
            yield ELFFile(file)
    except OSError as error:
        raise Unreadable(f"cannot be read: {error.strerror}") from None
    except _DAMAGE as error:
        raise Unreadable(f"is a damaged binary: {error}") from None


def section_names(binary: ELFFile) -> set[str]:
    if not binary.num_sections():
        raise Unreadable("has no section table, so its kernels cannot be found")
    return {section.name for section in binary.iter_sections()}


def digest(parts: Iterable[bytes]) -> str:
    """The same for the same parts in any order, since the order follows names that vary by folder."""
    return hashlib.sha256(b"".join(sorted(hashlib.sha256(part).digest() for part in parts))).hexdigest()
