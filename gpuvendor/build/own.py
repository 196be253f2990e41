"""Building a project's own target in a scratch copy that lasts from run to run."""

import csv
import os
import re
import sys
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path
from typing import Protocol

from msgspec.structs import replace

from gpuvendor.build import base, builders, environment, inputs, proof, reuse, slots
from gpuvendor.build.base import Built, Doubt, Order
from gpuvendor.build.reuse import Keep
from gpuvendor.checks.side import COPY, Side, Watched
from gpuvendor.config import values
from gpuvendor.system import console, files, process, trees
from gpuvendor.verdict.results import Result

_PROBE = re.compile(r"/CMakeFiles/(?![^/]+\.dir/)")
_SHARED = re.compile(r"\.so(\.\d+)*$")

_PYTHON_PROJECT = ("setup.py", "pyproject.toml")


class Layout(Protocol):
    """The files of a scratch copy, by their paths from the top of the repository."""

    @property
    def original(self) -> Path: ...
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
    variables, staged = files.key(environment.inputs(every=True)), trees.name_of(layout.index)
    return slots.Wish(files.key(setup, pins, variables, staged), pins, setup, variables, staged)


def stage(stack: ExitStack, project_root: Path, sides: Sequence[tuple[Order, Layout]]) -> list["Scratch"]:
    order, wishes = sides[0][0], [_wish(*side) for side in sides]
    group = files.key(project_root, order.cell_name, order.target_name)
    taken = slots.take(stack, group, wishes, portable=reuse.is_portable(order))
    return [Scratch(*side, wish, slot) for side, wish, slot in zip(sides, wishes, taken, strict=True)]


def _in_slot(names: Iterable[str]) -> tuple[bytes, ...]:
    return tuple(os.fsencode(f"{COPY}/{name}") for name in names)


class Scratch:
    """Staged when it is made, so that every trial of a run sees the same state of the project."""

    def __init__(self, order: Order, layout: Layout, wish: slots.Wish, slot: slots.Slot) -> None:
        self.order, self.layout, self.wish, self.slot = order, layout, wish, slot
        self.top = slot.work / COPY
        self.root = self.top / layout.prefix
        slot.wipe_leftovers()
        self.before = before = slot.record if slot.is_intact() else None
        staged = slot.record.staged if slot.record else ()
        was_staged = {os.fsdecode(name).removeprefix(f"{COPY}/") for name in staged}
        present = trees.scan(self.top, {*was_staged, *layout.index})
        self.is_built = bool(
            before and (before.state, before.wish) == ("built", wish) and present == layout.index
        )
        self.keep = reuse.keep(order, before, wish, present, layout.index) if before else Keep.NOTHING
        if not self.is_built:
            self._stage(was_staged, present)

    def _stage(self, was_staged: set[str], present: trees.Index) -> None:
        slot, layout = self.slot, self.layout
        if self.keep is Keep.NOTHING:
            slot.wipe_outputs()
            present = trees.scan(self.top, present)
        slot.save(slots.Record(self.wish, "building", _in_slot({*was_staged, *layout.index})))
        layout.write(self.top, present)
        self.root.mkdir(parents=True, exist_ok=True)
        if self._may_seem_up_to_date(present):
            self._renew_dependencies()
        layout.make_repository(self.top)
        slot.save(slots.Record(self.wish, "building", _in_slot(layout.index)))

    def _may_seem_up_to_date(self, present: trees.Index) -> bool:
        """A generated file that the project commits is copied too, and a new header may shadow an old one."""
        if self.keep is Keep.NOTHING or not self.before or trees.name_of(present) != self.before.wish.files:
            return True
        return self.before.wish.pins != self.wish.pins and not self.layout.index.keys() <= present.keys()

    def _renew_dependencies(self) -> None:
        os.utime(self.top)  # by the file system's clock, which may not be this machine's
        now = self.top.stat().st_mtime_ns + 1  # later even than what was copied in the same tick
        for watched in self.side.watched:
            for name in watched.files if Path(watched.root).is_relative_to(self.top) else ():
                os.utime(Path(watched.root, name), ns=(now, now), follow_symlinks=False)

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
            *(str(self.root), order.toolchain.env | env, paths, str(self.slot.work), tuple(watched), runtime),
            original=str(self.layout.original),
        )

    def build(self, jobs: int) -> Built:
        record, side = self.slot.record, self.side
        assert record
        if not self.is_built:
            stamps = proof.stamps(side.watched)
            run = self._run(side, jobs)
            record.doubts = tuple(Doubt(*pair) for pair in side.edited())
            if run.code:
                failed = base.failure(self.order, run)
                record.state = "building" if run.timed_out else "failed"
                self.slot.save(record)
                return failed._replace(doubts=record.doubts)
            record.doubts += tuple(proof.rewritten(stamps, proof.stamps(side.watched)))
            self._examine(record, side, run)
        self.slot.save(record)  # which also marks it as used
        libraries = (path for path in self._products(record) if _SHARED.search(path.name))
        side = replace(side, made=tuple(os.path.relpath(path, self.slot.work) for path in libraries))
        return Built(
            Result("passed"), side, record.artifacts, record.doubts, self.is_built, unread=record.use.unread
        )

    def _examine(self, record: slots.Record, side: Side, run: process.Finished) -> None:
        """Complete the record of a build that has succeeded."""
        build, used, work = self.order.target.build, self.order.used, self.slot.work
        record.state, record.outputs, record.folders = "built", self.slot.outputs(), self.slot.folders()
        outputs = [os.fsdecode(name) for name in record.outputs]
        record.doubts += tuple(proof.downloads(used, work, outputs))
        if build and build.run and any(name.endswith(_PYTHON_PROJECT) for name in self.layout.index):
            record.doubts += tuple(proof.shared_installs(work))
        roots = {each.name: Path(each.root) for each in side.watched}
        roots |= proof.download_roots(used, work, outputs)
        if build and build.cmake:
            placed = [replace(each, root=str(roots[each.name])) for each in side.watched]
            record.use = inputs.trace(builders.build_dir(self.root), placed)
        record.artifacts = base.examine(self.order, run, self._products(record), roots)
        if self.before and self.before.wish.pins == self.wish.pins:
            # What was not compiled again gave no warning again.
            warnings = tuple(sorted({*self.before.artifacts.warnings, *record.artifacts.warnings}))
            record.artifacts = replace(record.artifacts, warnings=warnings)

    def _run(self, side: Side, jobs: int) -> process.Finished:
        build, logs, started = self.order.target.build, [], time.monotonic()
        run = process.Finished(0, "")
        if not build:
            return run
        is_tracked = bool(build.cmake) and reuse.tracks_headers(self.order)
        env = environment.for_build(self.order, self.slot.work, jobs, tracks_headers=is_tracked)
        env |= {name: value for name, value in side.environment().items() if name != "PATH"}
        env |= {"CPM_SOURCE_CACHE": str(self.slot.work / "cpm")} | environment.constraints(self.order)
        with console.step(f"Building {self.order.title}") as step:
            for argv in builders.commands(self.order, self.slot.work, self.root, self.keep):
                left = max(1.0, values.seconds(build.timeout) - (time.monotonic() - started))
                run = process.execute(argv, cwd=self.root, env=env, timeout=left, step=step)
                logs.append(run.out)
                if run.code:
                    break
        in_steps = base.work_seconds(builders.build_dir(self.root)) if build.cmake and not run.code else 0
        return run._replace(out="".join(logs), seconds=in_steps or time.monotonic() - started)

    def _products(self, record: slots.Record) -> list[Path]:
        """What the build made, without CMake's probes and the packages that it only installed."""
        python = builders.python_dir(self.slot.work)
        outputs = (os.fsdecode(name) for name in record.outputs)
        made = [
            self.slot.work / name
            for name in outputs
            if name.startswith(f"{COPY}/") and not _PROBE.search(name)
        ]
        installed = [
            marker.parent.parent / row[0]
            for marker in python.glob("lib/*/site-packages/*.dist-info/direct_url.json")
            for row in csv.reader(marker.with_name("RECORD").read_text().splitlines())
        ]
        return installed or made
