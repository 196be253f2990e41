"""Short paths that stand for a bundle's folders while its checks run.

A build writes its own folder into binaries, scripts and CTest's files. A path of the same length can take
its place in any of them without a change to anything else, so each folder gets a link with a short name,
which slashes then pad.
"""

import mmap
import os
from collections.abc import Mapping
from pathlib import Path

from gpuvendor.system import files


class Aliases:
    def __init__(self, places: Mapping[str, Path]) -> None:
        """`places` maps each folder of the machine that built to the folder that has its files here."""
        self.home = Path("/tmp", f"gv-{os.urandom(5).hex()}")  # TMPDIR may be too long
        self.links = {self.home / str(number): place for number, place in enumerate(places.values())}
        pairs = zip(map(os.fsencode, places), map(bytes, self.links), strict=True)
        self.padded = {old: new.ljust(len(old), b"/") for old, new in pairs if len(new) <= len(old)}

    def rewrite(self, path: Path) -> None:
        if not path.stat().st_size:
            return
        with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as data:
            for old, new in self.padded.items():
                at = 0
                while (at := data.find(old, at)) >= 0:
                    data[at : at + len(old)] = new
                    at += len(old)

    def __enter__(self) -> None:
        """Make the links. This happens where the checks run, which under Slurm is another machine."""
        self.home.mkdir(mode=0o700)
        for link, place in self.links.items():
            link.symlink_to(place)

    def __exit__(self, *error: object) -> None:
        files.remove(self.home)
