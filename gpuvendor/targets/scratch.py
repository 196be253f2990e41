"""Building a project's own target in a scratch copy that lasts from run to run."""

import os
import re
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from gpuvendor.analysis import diagnostics, hidden_failures, machine_code
from gpuvendor.config import values
from gpuvendor.environments.run import COPY, PinFiles, RunEnvironment
from gpuvendor.provenance import downloads, prebuilt, sharing, steps, use
from gpuvendor.system import console, file_types, files, process, tracing, trees
from gpuvendor.targets import base, environment, reuse, slots, venvs
from gpuvendor.targets.base import Build, BuildRequest, Layout
from gpuvendor.targets.reuse import Keep
from gpuvendor.verdict.results import BuildResult, ProvenanceIssue, Result

if TYPE_CHECKING:
    from gpuvendor.targets.own import Own

_PROBE = re.compile(r"/CMakeFiles/(?![^/]+\.dir/)")


def build_key(request: BuildRequest, layout: Layout) -> slots.BuildKey:
    # A record that lacks a field was made by code that did not look for that fault.
    setup = environment.setup_key(request, version("gpuvendor"), slots.Record.__struct_fields__)
    pins = files.key(
        {name: (each.dependency.pin.label, each.tree.name) for name, each in request.used.items()}
    )
    variables, staged = files.key(environment.inputs(every=True)), trees.name_of(layout.index)
    return slots.BuildKey(files.key(setup, pins, variables, staged), pins, setup, variables, staged)


def _in_slot(names: Iterable[str]) -> tuple[bytes, ...]:
    return tuple(os.fsencode(f"{COPY}/{name}") for name in names)


def _is_linked(path: Path) -> bool:
    return path.suffix == ".a" or (path.suffix != ".o" and machine_code.is_binary(path))


class Scratch:
    """Staged when it is made, so that every trial of a run sees the same state of the project."""

    def __init__(
        self, kind: "Own", request: BuildRequest, layout: Layout, key: slots.BuildKey, slot: slots.Slot
    ) -> None:
        self.request, self.layout, self.key, self.slot = request, layout, key, slot
        self.kind, self.index = kind, layout.index
        self.top = slot.work / COPY
        self.root = self.top / layout.prefix
        slot.wipe_leftovers()
        self.before = before = slot.record if slot.is_intact() else None
        staged = slot.record.staged if slot.record else ()
        was_staged = {os.fsdecode(name).removeprefix(f"{COPY}/") for name in staged}
        present = trees.scan(self.top, {*was_staged, *layout.index})
        self.is_built = bool(
            before and (before.state, before.key) == ("built", key) and present == layout.index
        )
        self.keep = Keep.NOTHING
        if before:
            self.keep = reuse.keep(request, kind.is_ninja, before, key, present, layout.index)
        if not self.is_built:
            self._stage(was_staged, present)

    def _stage(self, was_staged: set[str], present: trees.Index) -> None:
        slot, layout = self.slot, self.layout
        if self.keep is Keep.NOTHING:
            slot.wipe_outputs()
            present = trees.scan(self.top, present)
        slot.save(slots.Record(self.key, "building", _in_slot({*was_staged, *layout.index})))
        layout.write(self.top, present)
        self.root.mkdir(parents=True, exist_ok=True)
        if self._may_seem_up_to_date(present):
            self._renew_dependencies()
        layout.make_repository(self.top)
        slot.save(slots.Record(self.key, "building", _in_slot(layout.index)))

    def _may_seem_up_to_date(self, present: trees.Index) -> bool:
        """A generated file that the project commits is copied too, and a new header may shadow an old one."""
        if self.keep is Keep.NOTHING or not self.before or trees.name_of(present) != self.before.key.files:
            return True
        return self.before.key.pins != self.key.pins and not self.layout.index.keys() <= present.keys()

    def _renew_dependencies(self) -> None:
        os.utime(self.top)  # by the file system's clock, which may not be this machine's
        now = self.top.stat().st_mtime_ns + 1  # later even than what was copied in the same tick
        for watched in self.environment.pins:
            for name in watched.files if Path(watched.root).is_relative_to(self.top) else ():
                os.utime(Path(watched.root, name), ns=(now, now), follow_symlinks=False)

    @property
    def environment(self) -> RunEnvironment:
        request, pins, toolkit = self.request, [], self.request.toolchain.root
        env = request.toolchain.env | environment.describing(request)
        env["GIT_CEILING_DIRECTORIES"] = str(self.slot.work)
        for name, material in request.used.items():
            path = material.dependency.manifest.path
            env[material.variable] = str(self.root / path if path else material.tree.root)
            pins.append(PinFiles(name, env[material.variable], material.tree.files))
        env |= environment.stated(request, env)
        folders = [toolkit / "lib64", toolkit / "lib"] if toolkit else []
        runtime = tuple(map(str, filter(request.place.real, folders)))
        plain = RunEnvironment(str(self.root), env, {}, str(self.slot.work), tuple(pins), runtime)
        plain = replace(plain, place=request.place, words=request.toolchain.words)
        names, homes = (
            {name.rpartition("/")[2] for pin in pins for name in pin.files},
            tuple(f"{pin.root}/" for pin in pins),
        )
        own = (
            name
            for name in self.index
            if name.rpartition("/")[2] in names and not f"{self.top}/{name}".startswith(homes)
        )
        plain = replace(plain, namesakes={f"{COPY}/{name}": self.index[name].sha256 for name in own})
        plain = replace(plain, key=self.key.inputs, maker=files.key(self.key.pins, self.key.setup))
        plain = venvs.entered(request.target, plain)
        return self.kind.environment(self, replace(plain, original=str(self.layout.original)))

    def build(self, jobs: int) -> Build:
        if not self.is_built and (failed := self._build(jobs)):
            return failed
        record = self.slot.record
        assert record
        self.slot.save(record)  # which also marks it as used
        side = replace(self.environment, made=record.made, left=record.left, patched=record.patched)
        if self.is_built:
            venvs.prepare(self.request.target, side)  # the user may have installed more scripts since
        read = use.in_copy(record.steps.readers(), side)
        result = BuildResult(Result("passed"), record.artifacts, record.issues, record.failed, read=read)
        build = Build(self.request, result, side, self.is_built, steps=record.steps)
        return build._replace(borrowed=record.borrowed, prebuilt=record.prebuilt)

    def _build(self, jobs: int, *, may_retry: bool = True) -> Build | None:
        """None if it succeeds. It starts over if kept outputs or the network may have had a say."""
        record, side, work = self.slot.record, self.environment, self.slot.work
        assert record
        before = self.before if self.keep is not Keep.NOTHING else None
        traces = tracing.folder(name for pin in side.pins for name in pin.files)
        run, trace = self._run(side, jobs, traces), tracing.whole(traces)
        record.steps = steps.observed(trace, work, side.pins, side.words, side.original)
        record.roots = tuple(os.fsencode(pin.root) for pin in side.pins)
        record.issues = tuple(ProvenanceIssue(*each) for each in use.edited(side.pins))
        self._note_sharing(record, before, trace, side)
        patched = downloads.patched(self.request.used, work, trace)
        record.patched = tuple({*patched, *(before.patched if before else ())})
        why = ""
        if run.code and not run.timed_out and not record.issues:
            if trace.is_connected:
                why = "it failed, and had used the network"
            elif before and not diagnostics.has_compile_error(run.out):
                why = "it failed, and had kept earlier outputs"
        elif before and not run.code:
            dropped = set(before.roots) - set(record.roots)
            if stale := next(steps.stale(before.steps, record.steps, list(dropped)), ""):
                why = f"it kept an output that was made from an earlier {os.path.relpath(stale, self.top)}"
        if why and may_retry:
            console.note(f"Building {self.request.title} again from nothing, as {why}")
            self.keep, self.before = Keep.NOTHING, None
            self._stage(set(self.index), self.index)
            return self._build(jobs, may_retry=False)
        if before:
            record.steps = steps.merged(before.steps, record.steps, is_finished=not run.code)
        if run.code:
            failed = base.failure(self.request, run)
            record.state = "building" if run.timed_out else "failed"
            self.slot.save(record)
            return Build(
                self.request,
                BuildResult(failed, issues=record.issues, read=use.in_copy(record.steps.readers(), side)),
            )
        self._examine(record, run)
        failures = hidden_failures.found(trace, os.path.realpath(self.top), self.index)
        record.failed = tuple(dict.fromkeys(filter(str.isprintable, failures)))
        self._note_made(record, before, sharing.derived(trace, side))
        return None

    def _note_sharing(
        self, record: slots.Record, before: slots.Record | None, trace: tracing.Trace, side: RunEnvironment
    ) -> None:
        left = sharing.left_by(trace, side)
        read = sharing.borrowed(trace, side, sharing.noted(self.request.target_name, side, left))
        again = {each.path for each in read} | {os.fsencode(each.path) for each in left}
        record.left = (*left, *(each for each in (before.left if before else ()) if each not in left))
        record.borrowed = (*read, *(e for e in (before.borrowed if before else ()) if e.path not in again))

    def _note_made(self, record: slots.Record, before: slots.Record | None, derived: set[str]) -> None:
        work, earlier = self.slot.work, set(before.made if before else ())
        named = ((os.path.relpath(path, work), path) for path in self._products(record))
        record.made = tuple(
            name
            for name, path in named
            if name.isprintable()
            and (
                file_types.SHARED_LIBRARY.search(name)
                or name in earlier
                or (os.path.realpath(path) in derived and _is_linked(path))
            )
        )

    def _examine(self, record: slots.Record, run: process.Finished) -> None:
        """Complete the record of a build that has succeeded."""
        record.state, record.outputs, record.folders = "built", self.slot.outputs(), self.slot.folders()
        outputs = [os.fsdecode(name) for name in record.outputs]
        if self.kind.may_download:
            edited = {
                path for path, state in record.patched if use.content(f"{self.slot.work}/{path}") == state
            }
            record.issues += tuple(downloads.issues(self.request.used, self.slot.work, outputs, edited))
        side = self.environment
        seen, written = record.steps.readers(), [self.slot.work / name for name in outputs]
        for pin, found in zip(side.pins, use.of(seen, side, (), is_build=True).values(), strict=True):
            if altered := tuple(filter(str.isprintable, found.altered)):
                record.issues += (ProvenanceIssue(pin.name, "the build rewrote files of", altered),)
            if libraries := tuple(prebuilt.linked(seen, pin, set(found.read), written)):
                record.prebuilt = record.prebuilt | {pin.name: libraries}
        pinned = tuple(os.path.realpath(pin.root) + "/" for pin in side.pins)
        handed = (file.path for reader in record.steps.readers(compilers=False) for file in reader.read)
        record.is_handed_on = any(path.startswith(pinned) for path in handed)
        roots = {pin.name: Path(pin.root) for pin in side.pins}
        roots |= downloads.download_roots(self.request.used, self.slot.work, outputs)
        record.artifacts = base.examine(self.request, run, self._products(record), roots)
        self.kind.examine(self, record)
        if self.before and self.before.key.pins == self.key.pins:
            # What was not compiled again gave no warning again.
            warnings = tuple(sorted({*self.before.artifacts.warnings, *record.artifacts.warnings}))
            record.artifacts = replace(record.artifacts, warnings=warnings)

    def _run(self, side: RunEnvironment, jobs: int, traces: Path) -> process.Finished:
        build, logs, spent = self.request.target.build, [], 0.0
        run = process.Finished(0, "")
        venvs.prepare(self.request.target, side)
        if not build:
            return run
        is_tracked = self.kind.is_ninja and reuse.tracks_headers(self.request, True)
        env = environment.for_build(self.request, self.slot.work, jobs, tracks_headers=is_tracked)
        env |= side.environment() | {"PATH": os.pathsep.join([*side.paths.get("PATH", ()), env["PATH"]])}
        env |= {"CPM_SOURCE_CACHE": str(self.slot.work / "cpm")} | environment.constraints(self.request)
        with console.step(f"Building {self.request.title}") as step:
            for argv in self.kind.commands(self):
                left = max(1.0, values.seconds(build.timeout) - spent)
                run = side.place.execute(argv, traces, cwd=self.root, env=env, timeout=left, step=step)
                if "--build-constraint cannot be used" in run.out:  # with pip's --no-build-isolation
                    env["PIP_BUILD_CONSTRAINT"] = ""
                    run = side.place.execute(argv, traces, cwd=self.root, env=env, timeout=left, step=step)
                logs.append(run.out)
                spent += run.seconds
                if run.code:
                    break
        return run._replace(out="".join(logs), seconds=spent)

    def _products(self, record: slots.Record) -> list[Path]:
        """What the build made, without CMake's probes and the packages that it only installed."""
        outputs = (name for name in map(os.fsdecode, record.outputs) if name.startswith(f"{COPY}/"))
        made = (self.slot.work / name for name in outputs if not _PROBE.search(name))
        return self.kind.installed(self) or list(made)
