"""Measuring the cache and removing what is idle. It takes no new space, so it works on a full disk."""

import fcntl
import re
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

from gpuvendor.system import cache, files

# Every name that the cache gives holds a key. Whatever else lies there is the user's.
_OURS = re.compile(r"(?:\w+-)?[0-9a-f]{24}(?:-\d+|\.\w+)?")


class Entry(NamedTuple):
    path: Path
    size: int
    idle_seconds: float


def _members(kind: str) -> Iterator[Path]:
    return (path for path in sorted(cache.root().glob(f"{kind}/*")) if _OURS.fullmatch(path.name))


def entries() -> list[Entry]:
    found = []
    for path in (path for kind in (*cache.KINDS, cache.RUNS) for path in _members(kind)):
        with suppress(FileNotFoundError):
            # A file with several names counts a share for each.
            members = (member.lstat() for member in (path, *path.rglob("*")))
            size = sum(
                each.st_size // (1 if stat.S_ISDIR(each.st_mode) else each.st_nlink) for each in members
            )
            found.append(Entry(path, size, time.time() - path.lstat().st_mtime))
    return found


def _is_alive(lease: Path, claims: IO[str]) -> bool:
    try:
        fcntl.flock(claims, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    return cache.is_alive_elsewhere(lease)


def _in_use() -> set[Path]:
    """The leases of living runs, and what they have claimed."""
    found: set[Path] = set()
    for lease in _members(cache.RUNS):
        with suppress(FileNotFoundError), (lease / "claims").open() as claims:
            if _is_alive(lease, claims):
                found |= {lease, *(cache.root() / name for name in claims.read().split())}
    return found


def prune(idle_seconds: float) -> list[Entry]:
    """Remove what has been idle for that long and is in no run's use, and what dead runs left."""
    idle = [
        entry
        for entry in entries()
        if entry.idle_seconds >= idle_seconds or entry.path.parent.name == cache.RUNS
    ]
    if not idle:
        return []
    removed: dict[Path, Entry] = {}
    with cache.guard(cache.root(), fcntl.LOCK_EX):
        in_use = _in_use()
        for entry in (entry for entry in idle if entry.path not in in_use):
            with suppress(FileNotFoundError):
                removed[entry.path.rename(entry.path.with_name(cache.unique_name()))] = entry
    for path in removed:
        with suppress(FileNotFoundError):  # another prune has taken it over
            files.remove(path)
    return list(removed.values())
