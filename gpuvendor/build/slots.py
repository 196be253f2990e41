"""Folders in the cache that builds reuse. A run holds the ones it takes until it is done with them."""

import itertools
import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from gpuvendor.build.base import Doubt
from gpuvendor.build.inputs import Use
from gpuvendor.system import cache, files, trees
from gpuvendor.verdict.results import Artifacts

KEPT = 4  # for each target and cell, before one that must be built anew is given to other pins


class Wish(NamedTuple):
    inputs: str  # everything that a build depends on
    pins: str
    setup: str  # the toolchain and the settings, which no build tool tracks


class Record(Struct):
    wish: Wish
    state: str  # building, failed or built
    staged: tuple[bytes, ...] = ()
    outputs: dict[bytes, tuple[int, int]] = {}
    artifacts: Artifacts = Artifacts()
    doubts: tuple[Doubt, ...] = ()
    use: Use = Use()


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
        return self.record is not None and self.record.outputs.items() <= self.outputs().items()

    def wipe_outputs(self) -> None:
        staged = {os.fsdecode(name) for name in (self.record.staged if self.record else ())}
        folders = {str(parent) for name in staged for parent in Path(name).parents}
        for folder in filter(
            lambda at: (self.work / at).is_dir() and not (self.work / at).is_symlink(),
            sorted(folders | {"."}),
        ):
            for path in list((self.work / folder).iterdir()):
                if (name := str(path.relative_to(self.work))) not in staged and name not in folders:
                    files.remove(path)


def take(stack: ExitStack, group: str, wishes: Sequence[Wish], *, portable: bool) -> list[Slot]:
    """A slot for each wish. A `portable` build carries its outputs from one set of pins to the next."""
    free: dict[Slot, ExitStack] = {}
    numbers = itertools.count()
    while len(free) < KEPT:
        name, held = f"{group}-{next(numbers)}", stack.enter_context(ExitStack())
        if held.enter_context(files.locked_if_free(cache.lock_file(f"slot-{name}"))):
            free[Slot(cache.claim("slots", name))] = held

    def fit(slot: Slot, wish: Wish) -> tuple[int, float]:
        if not (record := slot.record):
            return 1, 0
        age = -(slot.folder / "record").stat().st_mtime
        if record.wish[1:] == wish[1:]:
            return 3 + (record.wish == wish and record.state == "built"), age
        return 2 if portable and record.wish.setup == wish.setup else 0, age

    chosen: dict[int, Slot] = {}
    for _ in wishes:
        options = [(number, slot) for number in range(len(wishes)) if number not in chosen for slot in free]
        number, slot = max(options, key=lambda option: fit(option[1], wishes[option[0]]))
        chosen[number] = slot
        del free[slot]
    for held in free.values():
        held.close()
    return [chosen[number] for number in range(len(wishes))]
