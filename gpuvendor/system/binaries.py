"""What a program or library is linked to."""

from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.dynamic import DynamicSegment
from elftools.elf.elffile import ELFFile


def needed(path: Path) -> set[str]:
    """The libraries that a file needs, by name or by path; none, if it is no binary."""
    with path.open("rb") as file:
        try:
            parts = (part for part in ELFFile(file).iter_segments() if isinstance(part, DynamicSegment))
            return {vars(tag)["needed"] for part in parts for tag in part.iter_tags("DT_NEEDED")}
        except ELFError:
            return set()
