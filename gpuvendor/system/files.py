"""Writes that are whole or absent, paths that stay in their folder, and locks."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import msgspec

from gpuvendor.errors import BadInput
from gpuvendor.system import console

PARTIAL = ".gpuvendor-partial"


def key(*inputs: object) -> str:
    """A short name that changes when any of the inputs does."""
    return hashlib.sha256(ascii(msgspec.to_builtins(inputs, enc_hook=str)).encode()).hexdigest()[:24]


def partial(path: Path) -> Path:
    """Where a file or a folder is made, before a rename puts it in place."""
    return path.with_name(path.name + PARTIAL)


def write(path: Path, data: bytes) -> None:
    """Replace a file in one step, keeping its mode. The caller holds whatever lock guards it."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    made = partial(path)
    made.unlink(missing_ok=True)
    try:
        with made.open("xb") as file:
            if path.exists():
                shutil.copymode(path, made)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        made.replace(path)
    finally:
        made.unlink(missing_ok=True)


def read(path: Path, limit: int, what: str) -> bytes:
    with path.open("rb") as file:
        data = file.read(limit + 1)
    if len(data) > limit:
        raise BadInput(f"{what} is larger than the limit of {limit >> 20} MiB", "Make it smaller.")
    return data


def remove(path: Path) -> None:
    """Remove a file, a link or a folder, if it is there."""
    if path.is_dir() and not path.is_symlink():
        path.chmod(0o700)
        for parent, folders, _ in os.walk(path):
            for folder in (Path(parent, name) for name in folders):
                if not folder.is_symlink():
                    folder.chmod(0o700)  # some build tools leave their folders read-only
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def is_contained(relative: str) -> bool:
    """Whether a path, as written, names something below its folder and outside git's own files."""
    parts = relative.split("/")
    return "\0" not in relative and not any(part.lower() in ("", ".", "..", ".git") for part in parts)


def inside(root: Path, relative: str) -> Path:
    """Return `root / relative`, or raise BadInput if a link leads it out of `root`."""
    path = root / relative
    real, real_root = path.resolve(), root.resolve()
    if not real.is_relative_to(real_root) or not is_contained(real.relative_to(real_root).as_posix()):
        raise BadInput(f"{relative} leads outside {root}", "Use a path with no symlink that leads out.")
    return path


@contextmanager
def locked_if_free(path: Path, seconds: float = 0) -> Iterator[bool]:
    """Try for that long to take the lock, and yield whether it was taken. A dead holder's lock is free."""
    import filelock

    lock = filelock.FileLock(path, mode=0o666, thread_local=False)
    with suppress(filelock.Timeout):
        lock.acquire(timeout=seconds)
    try:
        yield lock.is_locked
    finally:
        lock.release()


@contextmanager
def locked(path: Path, what: str | None = None) -> Iterator[None]:
    with ExitStack() as held:
        if not held.enter_context(locked_if_free(path, 1 if what else -1)):
            with console.step(f"Waiting for another run that is using {what}"):
                held.enter_context(locked_if_free(path, -1))
        yield
