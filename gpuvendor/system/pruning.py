"""Measuring the cache and removing what is idle. It takes no new space, so it works on a full disk."""

import fcntl
import math
import os
import re
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

from gpuvendor.system import cache, console, files, network

# The name of every entry holds a key. Anything else in the cache's folders is the user's, and stays.
_OURS = re.compile(r"(?:\w+-)?[0-9a-f]{24}(?:-\d+|\.\w+)?")


KEPT_DAYS = 30  # how long an unused entry stays, unless GPUVENDOR_CACHE_DAYS says otherwise
DAY = 86400


class Entry(NamedTuple):
    path: Path
    size: int


def _members(*kinds: str) -> Iterator[Path]:
    for kind in kinds:
        for path in sorted(cache.root().glob(f"{kind}/*")):
            if _OURS.fullmatch(path.name):
                yield path


def _size(path: Path) -> int:
    """The bytes below a path. A file with several hard links counts a share for each."""
    total = 0
    for member in (path, *path.rglob("*")):
        status = member.lstat()
        total += status.st_size if stat.S_ISDIR(status.st_mode) else status.st_size // status.st_nlink
    return total


def _idle_seconds(path: Path) -> float:
    return time.time() - path.lstat().st_mtime


def entries(idle_seconds: float = -math.inf) -> list[Entry]:
    """The entries that have been unused for that long, and the lease of every run."""
    found = []
    for path in _members(*cache.KINDS, cache.RUNS):
        with suppress(FileNotFoundError):
            if path.parent.name == cache.RUNS or _idle_seconds(path) >= idle_seconds:
                found.append(Entry(path, _size(path)))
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
    idle = entries(idle_seconds)
    if not idle:
        return []
    removed: dict[Path, Entry] = {}
    with cache.guard(cache.root(), fcntl.LOCK_EX):
        in_use = _in_use()
        for entry in idle:
            if entry.path in in_use:
                continue
            with suppress(FileNotFoundError):
                removed[entry.path.rename(entry.path.with_name(cache.unique_name()))] = entry
    for path in removed:
        with suppress(FileNotFoundError):  # another prune has taken it over
            files.remove(path)
    return list(removed.values())


def remove_long_unused() -> None:
    """Prune at the end of a run, at most once a day. Not offline, where nothing could be fetched again."""
    days = os.environ.get("GPUVENDOR_CACHE_DAYS") or str(KEPT_DAYS)
    if not days.isdecimal():
        console.note(f"GPUVENDOR_CACHE_DAYS is {days!r}, not a number of days, so the cache was not pruned.")
        return
    if network.offline or int(days) == 0:
        return
    stamp = cache.lock_file("last-pruned")
    with suppress(OSError):  # the run's own work is done, and the next run will try again
        if stamp.exists() and _idle_seconds(stamp) < DAY:
            return
        stamp.touch()
        if freed := sum(entry.size for entry in prune(int(days) * DAY)) >> 20:
            console.note(f"Removed {freed} MiB from the cache that no run has used for {days} days.")
