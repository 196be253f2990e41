"""Building a project's own target in a scratch copy that lasts from run to run."""

import csv
import os
import re
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path
from typing import Protocol

from msgspec.structs import replace

from gpuvendor.build import base, builders, environment, inputs, proof, slots
from gpuvendor.build.base import Built, Doubt, Order
from gpuvendor.checks.side import Side, Watched
from gpuvendor.config import values
from gpuvendor.system import console, files, process, trees
from gpuvendor.verdict.results import Result

_COPY = "source"
_PROBE = re.compile(r"/CMakeFiles/(?![^/]+\.dir/)")


class Layout(Protocol):
    """The files of a scratch copy, by their paths from the top of the repository."""

    @property
    def prefix(self) -> str: ...
    @property
    def index(self) -> trees.Index: ...
    def write(self, top: Path, present: trees.Index) -> None: ...
    def make_repository(self, top: Path) -> None: ...


def _wish(order: Order, layout: Layout) -> slots.Wish:
    tools = version("gpuvendor"), version("cmake"), sys.version
    how = order.target.build, order.cell.flags, order.cell.options, order.toolchain.identity, tools
    setup = files.key(how, environment.inputs(every=False))
    pins = files.key({name: (each.dependency.pin.label, each.tree.name) for name, each in order.used.items()})
    return slots.Wish(
        files.key(setup, pins, trees.name_of(layout.index), environment.inputs(every=True)), pins, setup
    )


def _is_portable(order: Order) -> bool:
    """Whether outputs may outlast a pin. A Makefile that forgets a header would test the old code."""
    build = order.target.build
    tracked = build is not None and (build.cmake is not None or build.incremental)
    return tracked and not any(map(proof.is_downloaded, order.used.values()))


def stage(stack: ExitStack, project_root: Path, sides: Sequence[tuple[Order, Layout]]) -> list["Scratch"]:
    order, wishes = sides[0][0], [_wish(*side) for side in sides]
    group = files.key(project_root, order.cell_name, order.target_name)
    taken = slots.take(stack, group, wishes, portable=_is_portable(order))
    return [Scratch(*side, wish, slot) for side, wish, slot in zip(sides, wishes, taken, strict=True)]


class Scratch:
    """Staged when it is made, so that every trial of a run sees the same state of the project."""

    def __init__(self, order: Order, layout: Layout, wish: slots.Wish, slot: slots.Slot) -> None:
        self.order, self.layout, self.wish, self.slot = order, layout, wish, slot
        self.top = slot.work / _COPY
        self.root = self.top / layout.prefix
        self.before = before = slot.record
        was_staged = [
            os.fsdecode(name).removeprefix(f"{_COPY}/") for name in (before.staged if before else ())
        ]
        present = trees.scan(self.top, {*was_staged, *layout.index})
        is_whole = before is not None and slot.is_intact()
        self.is_built = bool(
            is_whole
            and before
            and before.state == "built"
            and before.wish == wish
            and present == layout.index
        )
        self.pins_changed = not before or before.wish.pins != wish.pins or before.state == "building"
        if self.is_built:
            return
        use = before.use if before else inputs.Use()  # kept, in case this build does not finish
        if not is_whole or not self._keeps_outputs():
            slot.wipe_outputs()
            present = trees.scan(self.top, present)
        slot.save(slots.Record(wish, "building", self._names({*was_staged, *layout.index}), use=use))
        layout.write(self.top, present)
        self.root.mkdir(parents=True, exist_ok=True)
        if self.pins_changed and layout.index.keys() - present.keys():
            self._renew_dependencies()
        layout.make_repository(self.top)
        assert slot.record
        slot.record.staged = self._names(set(layout.index))
        slot.save(slot.record)

    def _names(self, names: set[str]) -> tuple[bytes, ...]:
        return tuple(os.fsencode(f"{_COPY}/{name}") for name in names)

    def _keeps_outputs(self) -> bool:
        before, build = self.before, self.order.target.build
        if not before or not build or before.wish.setup != self.wish.setup:
            return False
        cut_short = before.state == "building" and not build.cmake  # Ninja alone knows a half-written object
        if cut_short or before.doubts:
            return False
        return before.wish.pins == self.wish.pins or (_is_portable(self.order) and not before.use.untracked)

    def _renew_dependencies(self) -> None:
        """A new header may shadow one that an object was compiled from, which no build tool notices."""
        for watched in self.side.watched:
            for name in watched.files if Path(watched.root).is_relative_to(self.top) else ():
                os.utime(Path(watched.root, name), follow_symlinks=False)

    @property
    def side(self) -> Side:
        order, build, watched = self.order, self.order.target.build, []
        env = environment.describing(order) | {"GIT_CEILING_DIRECTORIES": str(self.slot.work)}
        for name, material in order.used.items():
            path = material.dependency.manifest.path
            watched.append(
                Watched(name, str(self.root / path if path else material.tree.root), material.tree.files)
            )
            env[material.variable] = watched[-1].root
        paths: dict[str, tuple[str, ...]] = {}
        if build and build.cmake:
            env["GPUVENDOR_BUILD_DIR"] = str(builders.build_dir(self.root))
        if build and build.wheel:
            env["VIRTUAL_ENV"] = str(builders.python_dir(self.slot.work))
            paths["PATH"] = (f"{env['VIRTUAL_ENV']}/bin",)
        toolkit = order.toolchain.root
        runtime = (
            tuple(str(toolkit / name) for name in ("lib64", "lib") if (toolkit / name).is_dir())
            if toolkit
            else ()
        )
        return Side(
            str(self.root), order.toolchain.env | env, paths, str(self.slot.work), tuple(watched), runtime
        )

    def build(self, jobs: int) -> Built:
        record, side = self.slot.record, self.side
        assert record
        if self.is_built:
            self.slot.save(record)  # marks it as used
            return Built(
                Result("passed"), side, record.artifacts, record.doubts, cached=True, unread=record.use.unread
            )
        stamps = proof.stamps(side.watched)
        run = self._run(side, jobs)
        edited = [Doubt(*pair) for pair in side.edited()]
        if run.code:
            failed = base.failure(self.order, run)
            record.state, record.doubts = "building" if run.timed_out else "failed", tuple(edited)
            self.slot.save(record)
            return failed._replace(doubts=record.doubts)
        record.outputs = self.slot.outputs()
        outputs = [os.fsdecode(name) for name in record.outputs]
        rewritten = proof.rewritten(stamps, proof.stamps(side.watched))
        record.doubts = (*edited, *rewritten, *proof.downloads(self.order.used, self.slot.work, outputs))
        roots = {each.name: Path(each.root) for each in side.watched} | proof.download_roots(
            self.order.used, self.slot.work, outputs
        )
        if (build := self.order.target.build) and build.cmake:
            placed = [replace(each, root=str(roots[each.name])) for each in side.watched]
            record.use = inputs.trace(builders.build_dir(self.root), placed)
        record.artifacts = base.examine(self.order, run, self._products(outputs), roots)
        record.state = "built"
        if self.before and not self.pins_changed:  # what was not compiled again gave no warning again
            warnings = tuple(sorted({*self.before.artifacts.warnings, *record.artifacts.warnings}))
            record.artifacts = replace(record.artifacts, warnings=warnings)
        self.slot.save(record)
        return Built(Result("passed"), side, record.artifacts, record.doubts, unread=record.use.unread)

    def _run(self, side: Side, jobs: int) -> process.Finished:
        build, logs, started = self.order.target.build, [], time.monotonic()
        run = process.Finished(0, "")
        if not build:
            return run
        env = environment.for_build(self.order, self.slot.work, jobs, tracks_headers=build.cmake is not None)
        env |= side.env | {"CPM_SOURCE_CACHE": str(self.slot.work / "cpm")}
        env |= environment.constraints(self.order)
        env["LD_LIBRARY_PATH"] = side.environment()["LD_LIBRARY_PATH"]
        with console.step(f"Building {self.order.title}") as step:
            for argv in builders.commands(
                self.order, self.slot.work, self.root, pins_changed=self.pins_changed
            ):
                left = max(1.0, values.seconds(build.timeout) - (time.monotonic() - started))
                run = process.execute(argv, cwd=self.root, env=env, timeout=left, step=step)
                logs.append(run.out)
                if run.code:
                    break
        in_steps = base.work_seconds(builders.build_dir(self.root)) if build.cmake and not run.code else 0
        return run._replace(out="".join(logs), seconds=in_steps or time.monotonic() - started)

    def _products(self, outputs: list[str]) -> list[Path]:
        """What the build made, without CMake's probes and the packages that it only installed."""
        python = builders.python_dir(self.slot.work)
        made = [
            self.slot.work / name
            for name in outputs
            if name.startswith(f"{_COPY}/") and not _PROBE.search(name)
        ]
        records = (
            marker.with_name("RECORD")
            for marker in python.glob("lib/*/site-packages/*.dist-info/direct_url.json")
        )
        installed = [
            record.parent.parent / row[0]
            for record in records
            for row in csv.reader(record.read_text().splitlines())
        ]
        return installed or made
