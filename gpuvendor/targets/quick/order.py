"""Which sources a move is most likely to break. It is a guess, and decides only their order."""

import functools
import re
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from gpuvendor.system import trees
from gpuvendor.targets.includes import CODE, SOURCES, Includes, Users, code

_NAME = re.compile(rb"[A-Za-z_]\w+")
_DECLARED = re.compile(rb"\b(?:struct|class|enum|using|define) +(\w+)|\w[\s&*>]+(\w+) *\(")


class Names(NamedTuple):
    removed: frozenset[bytes]
    changed: frozenset[bytes]  # declared on a line that the new pin does not have


def names(moves: Iterable[tuple[trees.Tree, trees.Tree]]) -> Names:
    """What upstream removed from its headers, or changed in them. A header's own name counts too."""
    lines: tuple[set[bytes], set[bytes]] = set(), set()
    for move in moves:
        changed = trees.differences(move[0].files, move[1].files)
        for header in (name for name in changed if name.endswith(CODE) and not name.endswith(SOURCES)):
            for tree, found in zip(move, lines, strict=True):
                if header in tree.files:
                    found.update(map(bytes.strip, code(tree.root / header).splitlines()))
                    found.add(PurePosixPath(header).stem.encode(errors="replace"))
    lost, kept = b"\n".join(lines[0] - lines[1]), b"\n".join(lines[1])
    removed = frozenset(_NAME.findall(lost)).difference(_NAME.findall(kept))
    return Names(removed, frozenset(kind or function for kind, function in _DECLARED.findall(lost)) - {b""})


class Suspicion:
    def __init__(self, upstream: Names, includes: Includes, own: Sequence[str]) -> None:
        """`includes` has the pins that move, and `own` are the project's files in it."""
        self.upstream, self.includes = upstream, includes
        users = Users(includes, own)
        self.users = {name for pin in includes.pins for name in users.files(pin)}
        # A name that the project also uses where it does not include the pin is probably its own.
        self.common = set[bytes]().union(*(self._names_in(name) for name in own if name not in self.users))
        self._used = functools.cache(self._names_in)

    def _names_in(self, file: str) -> frozenset[bytes]:
        used = frozenset(_NAME.findall(code(self.includes.files[file])))
        return (used & self.upstream.removed) | (used & self.upstream.changed)

    def of(self, source: str) -> tuple[int, int, bool]:
        """How many removed and changed names a source or its headers use, and whether it includes a pin."""
        if source not in self.users:
            return 0, 0, False
        files = [source]
        for file in files:
            included = {found.file for found in self.includes.direct(file)}
            files += (included & self.users).difference(files)
        used = frozenset[bytes]().union(*map(self._used, files)) - self.common
        return len(used & self.upstream.removed), len(used & self.upstream.changed), True
