"""The cache folder. An entry is `KIND/NAME`; it appears whole, by a rename, or not at all.

Each run keeps a lease: a locked folder that lists the entries in use and holds its temporary files.
Pruning spares what a living lease lists, and clears the leases of runs that died.
"""

import errno
import fcntl
import functools
import os
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from gpuvendor.system import files

T = TypeVar("T")
KINDS = ("trees", "commits", "histories", "builds", "slots", "notes", "logs")

_leasing = threading.Lock()


class Entry(NamedTuple):
    path: Path
    size: int
    idle_seconds: float


def root() -> Path:
    if chosen := os.environ.get("GPUVENDOR_CACHE_DIR"):
        return Path(chosen).expanduser().resolve()
    import platformdirs

    return platformdirs.user_cache_path("gpuvendor").resolve()


@contextmanager
def _guard(home: Path, mode: int) -> Iterator[None]:
    """Shared while an entry is claimed, exclusive while one is pruned."""
    with (home / "guard").open("a") as file:
        fcntl.flock(file, mode)
        yield


@functools.cache
def _new_lease(home: Path) -> tuple[Path, int]:
    for kind in (*KINDS, "runs", "locks"):
        (home / kind).mkdir(parents=True, exist_ok=True)
    with _guard(home, fcntl.LOCK_SH):
        folder = Path(tempfile.mkdtemp(dir=home / "runs"))
        claims = os.open(folder / "claims", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        fcntl.flock(claims, fcntl.LOCK_EX)
    _open_leases.append(folder)
    return folder, claims


_open_leases: list[Path] = []


def _lease() -> tuple[Path, int]:
    with _leasing:
        return _new_lease(root())


def release() -> None:
    """End this run's lease."""
    for folder in _open_leases:
        with suppress(OSError):
            files.remove(folder)
    _open_leases.clear()
    _new_lease.cache_clear()


def claim(kind: str, name: str) -> Path:
    """The place of an entry, which is safe from pruning until this run ends."""
    folder, claims = _lease()
    home = folder.parent.parent
    path = home / kind / name
    with _guard(home, fcntl.LOCK_SH), suppress(FileNotFoundError):
        os.write(claims, f"{kind}/{name}\n".encode())
        os.utime(path)
    return path


def lock_file(name: str) -> Path:
    return _lease()[0].parent.parent / "locks" / name


def temporary() -> Path:
    """An empty folder on the cache's file system, removed when the run ends."""
    return Path(tempfile.mkdtemp(dir=_lease()[0]))


def publish(made: Path, entry: Path) -> None:
    """Move a finished folder into place. If another run got there first, its copy stands."""
    try:
        made.rename(entry)
    except OSError as error:
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
            raise
        files.remove(made)


def discard(entry: Path) -> None:
    with suppress(FileNotFoundError):
        files.remove(entry.rename(temporary() / "discarded"))


def load(path: Path, model: type[T]) -> T | None:
    """A record that the cache holds. A damaged one is the same as none."""
    try:
        return msgspec.msgpack.decode(path.read_bytes(), type=model)
    except (OSError, ValueError, msgspec.DecodeError):
        return None


def store(path: Path, record: object) -> None:
    handle, name = tempfile.mkstemp(dir=_lease()[0])
    with os.fdopen(handle, "wb") as file:
        file.write(msgspec.msgpack.encode(record))
    Path(name).replace(path)


def note(*subject: object) -> Path:
    """The place of a small record about the subject."""
    return claim("notes", files.key(*subject))


def keep_log(text: str) -> str:
    path = claim("logs", files.key(text) + ".log")
    path.write_text(text, encoding="utf-8")
    return str(path)


def entries() -> list[Entry]:
    found = []
    for path in (path for kind in KINDS for path in sorted(root().glob(f"{kind}/*"))):
        with suppress(FileNotFoundError):
            size = sum(member.lstat().st_size for member in (path, *path.rglob("*")))
            found.append(Entry(path, size, time.time() - path.lstat().st_mtime))
    return found


def prune(idle_seconds: float) -> list[Entry]:
    """Remove what has been idle for that long and is in no run's use."""
    home, trash = root(), temporary()
    idle = [entry for entry in entries() if entry.idle_seconds >= idle_seconds]
    removed: list[Entry] = []
    with _guard(home, fcntl.LOCK_EX):
        in_use: set[str] = set()
        for lease in (home / "runs").iterdir():
            with suppress(FileNotFoundError), (lease / "claims").open("a+") as claims:
                try:
                    fcntl.flock(claims, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    lease.rename(trash / lease.name)
                except BlockingIOError:
                    claims.seek(0)
                    in_use.update(claims.read().split())
        for entry in idle:
            if entry.path.relative_to(home).as_posix() not in in_use:
                with suppress(FileNotFoundError):
                    entry.path.rename(trash / str(len(removed)))
                    removed.append(entry)
    files.remove(trash)
    return removed
