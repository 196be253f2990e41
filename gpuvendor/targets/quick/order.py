"""Which sources a move is most likely to break. It is a guess, and decides only their order."""

import functools
import re
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from gpuvendor.system import trees
from gpuvendor.targets.includes import CODE, HEAD_BYTES, SOURCES, Includes

_COMMENT = re.compile(rb"//.*|/\*(?s:.*?)\*/")
_NAME = re.compile(rb"[A-Za-z_]\w+")
_DECLARED = re.compile(rb"\b(?:struct|class|enum|using|define) +(\w+)|\w[\s&*>]+(\w+) *\(")


class Names(NamedTuple):
    removed: frozenset[bytes]
    changed: frozenset[bytes]  # declared on a line that the new pin does not have


def _code(path: Path) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return _COMMENT.sub(b"", file.read(HEAD_BYTES))


def names(moves: Iterable[tuple[trees.Tree, trees.Tree]]) -> Names:
    """What upstream removed from its headers, or changed in them. A header's own name counts too."""
    lines: tuple[set[bytes], set[bytes]] = set(), set()
    for move in moves:
        changed = trees.differences(move[0].files, move[1].files)
        for header in (name for name in changed if name.endswith(CODE) and not name.endswith(SOURCES)):
            for tree, found in zip(move, lines, strict=True):
                if header in tree.files:
                    found.update(map(bytes.strip, _code(tree.root / header).splitlines()))
                    found.add(PurePosixPath(header).stem.encode(errors="replace"))
    lost, kept = b"\n".join(lines[0] - lines[1]), b"\n".join(lines[1])
    removed = frozenset(_NAME.findall(lost)).difference(_NAME.findall(kept))
    return Names(removed, frozenset(kind or function for kind, function in _DECLARED.findall(lost)) - {b""})


class Suspicion:
    def __init__(self, upstream: Names, own: Includes) -> None:
        """`own` has the project's files alone."""
        self.upstream, self.own = upstream, own
        self._used = functools.cache(self._names_in)

    def _names_in(self, file: str) -> frozenset[bytes]:
        used = frozenset(_NAME.findall(_code(self.own.files[file])))
        return (used & self.upstream.removed) | (used & self.upstream.changed)

    def of(self, source: str) -> tuple[int, int]:
        """How many removed and changed names a source uses, itself or in the project's headers."""
        if source not in self.own.files:
            return 0, 0
        used = frozenset[bytes]().union(*map(self._used, self.own.reach([source])[0]))
        return len(used & self.upstream.removed), len(used & self.upstream.changed)
