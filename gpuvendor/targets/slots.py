"""Folders in the cache that builds reuse. A run holds the ones it takes until it is done with them."""

import itertools
import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from gpuvendor.environments.run import Left
from gpuvendor.provenance.history import History
from gpuvendor.system import cache, files, trees
from gpuvendor.verdict.results import Artifacts

KEPT = 4  # for each target and cell, before one that must be built anew is given to other pins


class BuildKey(NamedTuple):
    inputs: str  # everything that a build depends on
    pins: str
    setup: str  # the toolchain and the settings, which no build tool tracks
    variables: str = ""
    files: str = ""  # all that is staged


class Record(Struct, forbid_unknown_fields=True):  # one of another release is the same as none
    key: BuildKey
    state: str  # building, failed or built
    staged: tuple[bytes, ...] = ()
    outputs: dict[bytes, tuple[int, int]] = {}
    folders: tuple[bytes, ...] = ()  # all that there were after the build, since a test may need an empty one
    artifacts: Artifacts = Artifacts()
    history: bytes = b""  # a `History`, which is read only when it is needed
    left: tuple[Left, ...] = ()
    roots: tuple[bytes, ...] = ()  # where the pins were
    downloads: dict[str, tuple[str, ...]] = {}  # as `PinFiles.downloads`
    run_paths: tuple[bytes, ...] = ()  # where the outputs look for shared libraries
    has_edited_pin: bool = False
    is_tracked: bool = False  # the build tool will redo all that came of the pins, as a finished build shows


class Slot:
    def __init__(self, folder: Path) -> None:
        self.folder, self.work = folder, folder / "work"
        self.record = cache.load(folder / "record", Record)

    def save(self, record: Record) -> None:
        self.record = record
        self.work.mkdir(parents=True, exist_ok=True)
        cache.store(self.folder / "record", record)

    def outputs(self) -> dict[bytes, tuple[int, int]]:
        """The size and time of each file that was not staged."""
        staged = set(self.record.staged if self.record else ())
        names = (name for name in map(os.fsencode, trees.walk(self.work)) if name not in staged)
        found = ((name, os.lstat(bytes(self.work) + b"/" + name)) for name in names)
        return {name: (status.st_size, status.st_mtime_ns) for name, status in found}

    def is_intact(self) -> bool:
        record = self.record
        if record is None or History.loads(record.history).is_outdated:
            return False
        return record.outputs.items() <= self.outputs().items()

    def folders(self) -> tuple[bytes, ...]:
        found: list[bytes] = []
        for parent, inner, _ in os.walk(bytes(self.work)):
            inner[:] = (name for name in inner if name not in (b".git", b"__pycache__"))
            found.append(os.path.relpath(parent, bytes(self.work)))
        return tuple(found)

    def wipe_outputs(self) -> None:
        staged = {Path(os.fsdecode(name)) for name in self.record.staged} if self.record else set()
        self._remove_all_but(staged, {parent for name in staged for parent in name.parents})

    def wipe_leftovers(self) -> None:
        """What checks wrote, such as results and compiled kernels, must not reach a later trial."""
        if (record := self.record) and record.state == "built":
            folders = {Path(os.fsdecode(name)) for name in record.folders}
            kept = {Path(os.fsdecode(name)) for name in (*record.staged, *record.outputs)}
            self._remove_all_but(kept | {folder / ".git" for folder in folders}, folders)

    def _remove_all_but(self, kept: set[Path], folders: set[Path]) -> None:
        pending = [Path()] if self.work.is_dir() else []
        while pending:
            folder = pending.pop()
            for entry in list(os.scandir(self.work / folder)):
                name = folder / entry.name
                if name in folders and entry.is_dir(follow_symlinks=False):
                    pending.append(name)
                elif name not in kept:
                    files.remove(self.work / name)


def take(stack: ExitStack, group: str, keys: Sequence[BuildKey], *, portable: bool) -> list[Slot]:
    """A slot for each key. A `portable` build carries its outputs from one set of pins to the next."""
    free: dict[Slot, ExitStack] = {}
    numbers = itertools.count()
    while len(free) < KEPT:
        name, held = f"{group}-{next(numbers)}", stack.enter_context(ExitStack())
        is_free = held.enter_context(files.locked_if_free(cache.lock_file(f"slot-{name}")))
        if is_free and (folder := cache.claim_for_this_host("slots", name)):
            free[Slot(folder)] = held
        else:
            held.close()

    def fit(slot: Slot, key: BuildKey) -> tuple[int, float]:
        if not (record := slot.record):
            return 1, 0
        age = -(slot.folder / "record").stat().st_mtime
        if (record.key.pins, record.key.setup) == (key.pins, key.setup):
            return 3 + (record.key == key and record.state == "built"), age
        return 2 if portable and record.is_tracked and record.key.setup == key.setup else 0, age

    chosen: dict[int, Slot] = {}
    for _ in keys:
        options = [(number, slot) for number in range(len(keys)) if number not in chosen for slot in free]
        number, slot = max(options, key=lambda option: fit(option[1], keys[option[0]]))
        chosen[number] = slot
        del free[slot]
    for held in free.values():
        held.close()
    return [chosen[number] for number in range(len(keys))]
