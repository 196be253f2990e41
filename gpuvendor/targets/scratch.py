"""Building a project's own target in a scratch copy that lasts from run to run."""

import functools
import os
from collections.abc import Iterable, Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Protocol

from msgspec.structs import replace

from gpuvendor.analysis import build_errors, diagnostics, run_paths
from gpuvendor.checks import switches
from gpuvendor.config import values
from gpuvendor.environments.run import COPY, PinFiles, RunEnvironment
from gpuvendor.provenance import downloads, history, observing
from gpuvendor.provenance.history import History
from gpuvendor.provenance.labels import Labels, folder_name
from gpuvendor.provenance.symbols import Symbols
from gpuvendor.system import console, file_types, files, process, tracing, trees
from gpuvendor.targets import base, environment, reuse, slots, venvs
from gpuvendor.targets.base import Build, BuildRequest, Layout
from gpuvendor.targets.reuse import Keep
from gpuvendor.verdict.results import Artifacts, Diagnostic, Result

_CMAKE_FILES = ("CMakeLists.txt", "CMakePresets.json", ".cmake")


class Recipe(Protocol):
    """What a kind of target does in a scratch copy."""

    is_ninja: bool = False  # Ninja tracks every header, and CMake can configure again and keep the objects
    may_download: bool = True  # else it is given every pin, even one that the project's build would download
    is_linked: bool = True
    is_listed: bool = False  # its sources are named by hand

    def commands(self, scratch: "Scratch") -> Iterator[process.Argv]:
        """What builds it, in order."""

    def environment(self, scratch: "Scratch", plain: RunEnvironment) -> RunEnvironment:
        return plain

    def examine(self, scratch: "Scratch", record: slots.Record) -> None:
        """Add what only this kind can tell to the record of a build that has succeeded."""
        return

    def installed(self, scratch: "Scratch") -> list[Path]:
        """The build's products, if they are not left in the scratch copy."""
        return []


def build_key(request: BuildRequest, layout: Layout) -> slots.BuildKey:
    # A record that lacks a field was made by code that did not look for that fault.
    setup = environment.setup_key(request, version("gpuvendor"), slots.Record.__struct_fields__)
    states = {name: (pin.dependency.pin.label, pin.tree.name) for name, pin in request.pins.items()}
    pins = files.key(states, list(request.used))
    variables, staged = files.key(environment.inputs(every=True)), trees.name_of(layout.index)
    return slots.BuildKey(files.key(setup, pins, variables, staged), pins, setup, variables, staged)


def _in_slot(names: Iterable[str]) -> tuple[bytes, ...]:
    return tuple(os.fsencode(f"{COPY}/{name}") for name in names)


def _is_probe(name: str) -> bool:
    """Whether CMake made this output to find something out. A target's own are in CMakeFiles/NAME.dir."""
    _, found, rest = name.partition("/CMakeFiles/")
    return bool(found) and not rest.partition("/")[0].endswith(".dir")


class Scratch:
    """Staged when it is made, so that every trial of a run sees the same state of the project."""

    is_recording = False  # the build runs only to show its compile commands

    def __init__(
        self, kind: Recipe, request: BuildRequest, layout: Layout, key: slots.BuildKey, slot: slots.Slot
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
        if not kind.is_listed and self._chooses_architectures():
            self.request = request._replace(toolchain=request.toolchain.without_default_arch())

    def _chooses_architectures(self) -> bool:
        """Whether the project's CMake files name a setting for which the cell has only a default."""
        settings = [name.encode() for name in self.request.toolchain.arch_settings]
        paths = (self.top / name for name in self.index if settings and name.endswith(_CMAKE_FILES))
        texts = (path.read_bytes() for path in paths if path.is_file())
        return any(setting in text for text in texts for setting in settings)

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
        for watched in self._pin_files():
            if Path(watched.root).is_relative_to(self.top):
                for name in watched.files:
                    os.utime(Path(watched.root, name), ns=(now, now), follow_symlinks=False)

    def _pin_files(self) -> Iterator[PinFiles]:
        record = self.slot.record
        searched = record.run_paths if record else ()
        for name, material in self.request.pins.items():
            path = material.dependency.manifest.path
            root = self.root / path if path else material.tree.root
            fetched = record.downloads.get(name, ()) if record else ()
            homes = tuple(
                os.fsencode(folder_name(home)) for home in (root, *(self.slot.work / at for at in fetched))
            )
            yield PinFiles(
                name=name,
                root=str(root),
                files=material.tree.files,
                is_named=name in self.request.used,
                downloads=fetched,
                is_in_run_path=any(folder.startswith(homes) for folder in searched),
            )

    @functools.cached_property
    def _own_switches(self) -> tuple[str, ...]:
        smoke, pins = self.request.target.smoke, [Path(pin.root) for pin in self._pin_files()]
        if not smoke:
            return ()
        scripts = (self.top / name for name in self.index if reuse.is_recipe(name) or name.endswith(".py"))
        own = (path for path in scripts if not any(map(path.is_relative_to, pins)) and path.is_file())
        return switches.named_in([os.fsencode(smoke.run or ""), *(path.read_bytes() for path in own)])

    @property
    def environment(self) -> RunEnvironment:
        request, toolkit, pins = self.request, self.request.toolchain.root, tuple(self._pin_files())
        env = request.toolchain.env | environment.describing(request) | environment.for_ccache(request)
        env["GIT_CEILING_DIRECTORIES"] = str(self.slot.work)
        env |= {request.used[pin.name].variable: pin.root for pin in pins if pin.is_named}
        env |= environment.stated(request, env)
        libraries = [toolkit / "lib64", toolkit / "lib"] if toolkit else []
        plain = RunEnvironment(
            cwd=str(self.root),
            env=env,
            paths={},
            folder=str(self.slot.work),
            pins=pins,
            runtime=tuple(map(str, filter(request.place.real, libraries))),
            original=str(self.layout.original),
            left=self.slot.record.left if self.slot.record else (),
            maker=files.key(self.key.pins, self.key.setup),
            place=request.place,
            words=request.toolchain.words,
            own_switches=self._own_switches,
        )
        return self.kind.environment(self, venvs.entered(request.target, plain))

    def build(self, jobs: int) -> Build:
        if self.is_built:
            venvs.prepare(self.request.target, self.environment)  # the user may have installed more scripts
        result = Result("passed") if self.is_built else self._build(jobs)
        record = self.slot.record
        assert record
        self.slot.save(record)  # which also marks it as used
        return Build(
            request=self.request,
            result=result,
            environment=self.environment,
            artifacts=record.artifacts,
            history=History.loads(record.history),
            cached=self.is_built,
        )

    def _build(self, jobs: int, *, may_retry: bool = True) -> Result:
        """Build, and complete the record. It starts over if kept outputs or the network had a say."""
        record, before = self.slot.record, self.before if self.keep is not Keep.NOTHING else None
        assert record
        side = self.environment
        traces = tracing.folder(name for pin in side.pins for name in pin.files)
        build = self.request.target.build
        seconds = values.seconds(build.timeout) if build else 0.0
        run = self.run_commands(f"Building {self.request.title}", self.build_variables(jobs), traces, seconds)
        trace = tracing.load(tracing.files_in(traces))
        if not run.code:
            self.list_outputs(record)
        labels = Labels(self.environment)
        seen = observing.build(trace, labels, self.request.target_name)
        record.roots = tuple(os.fsencode(pin.root) for pin in side.pins)
        record.has_edited_pin = observing.has_edited_pin(side)
        record.left = (
            *observing.left_by_build(seen, labels, self.request.target_name),
            *(before.left if before else ()),
        )
        rebuild = None
        if before:
            dropped = (
                os.path.realpath(os.fsdecode(root)) + "/" for root in set(before.roots) - set(record.roots)
            )
            rebuild = history.Rebuild(History.loads(before.history), seen, labels.folder, tuple(dropped))
        if may_retry and (why := self._reason_to_start_over(record, run, seen, rebuild)):
            console.note(f"Building {self.request.title} again from nothing, as {why}")
            self.start_over()
            return self._build(jobs, may_retry=False)
        if rebuild:
            seen = rebuild.merged(is_finished=not run.code)
        record.artifacts = Artifacts(warnings=self._warnings(run.out, before, trace.read()))
        if run.code:
            result = base.failure(self.request, run)
            record.state = "building" if run.timed_out else "failed"
            record.history = history.without_failures(seen).dumps()
            return result
        self._examine(record, run, seen, labels)
        record.state, record.history = "built", seen.dumps()
        return Result("passed")

    def start_over(self) -> None:
        """Remove every output."""
        self.keep, self.before = Keep.NOTHING, None
        self._stage(set(self.index), self.index)

    def _reason_to_start_over(
        self, record: slots.Record, run: process.Finished, seen: History, rebuild: history.Rebuild | None
    ) -> str:
        if not run.code:
            stale = next(rebuild.stale(), "") if rebuild else ""
            return (
                f"it kept an output that was made from an earlier {os.path.relpath(stale, self.top)}"
                if stale
                else ""
            )
        if run.timed_out or record.has_edited_pin:
            return ""
        if seen.trace.is_connected:
            return "it failed, and had used the network"
        return (
            "it failed, and had kept earlier outputs"
            if rebuild and not diagnostics.has_compile_error(run.out)
            else ""
        )

    def list_outputs(self, record: slots.Record) -> None:
        record.outputs, record.folders = self.slot.outputs(), self.slot.folders()
        if self.kind.may_download:
            names = filter(str.isprintable, map(os.fsdecode, record.outputs))
            record.downloads = downloads.folders(self.request.pins, list(names))

    def _examine(self, record: slots.Record, run: process.Finished, seen: History, labels: Labels) -> None:
        """Add what can be told of a build that has succeeded to its record and its history."""
        seen.compiled = file_types.compiled_among(seen.trace.written())
        symbols = Symbols(seen, labels)
        seen.implements = symbols.implemented()
        record.is_tracked = not (
            record.has_edited_pin or seen.trace.blind or history.is_handed_on(seen, labels)
        )
        link_inputs = [
            Path(path)
            for path in symbols.libraries
            if path.endswith(".o") or (path.endswith(".a") and labels.pinned(path))
        ]
        products = self._products(record)
        record.run_paths = tuple(
            os.fsencode(f"{folder}/") for folder in run_paths.folders(products, self.root)
        )
        artifacts = base.examine(self.request, run, products, labels.shown, link_inputs)
        record.artifacts = replace(
            artifacts,
            warnings=record.artifacts.warnings,
            defined=symbols.defined(),
            is_linked=self.kind.is_linked,
            is_listed=self.kind.is_listed,
        )
        self.kind.examine(self, record)

    def _warnings(self, log: str, before: slots.Record | None, read: set[str]) -> tuple[Diagnostic, ...]:
        """With the last build's in the files that were not compiled again, and so gave no warning again."""
        found = list(build_errors.warnings(log, build_errors.Files.of(self.environment, self.index)))
        if before:
            for warning in before.artifacts.warnings:
                is_unread = warning.own and os.path.realpath(self.top / warning.own.file) not in read
                if is_unread or (not warning.own and before.key.pins == self.key.pins):
                    found.append(warning)
        return tuple(dict.fromkeys(found))

    def build_variables(self, jobs: int) -> dict[str, str]:
        side = self.environment
        env = environment.for_build(self.request, jobs)
        env |= side.environment() | {"PATH": os.pathsep.join([*side.paths.get("PATH", ()), env["PATH"]])}
        return env | {"CPM_SOURCE_CACHE": str(self.slot.work / "cpm")} | environment.constraints(self.request)

    def run_commands(
        self,
        title: str,
        env: dict[str, str],
        traces: Path,
        seconds: float,
        recording: tracing.Recording = "files",
    ) -> process.Finished:
        """Run the build's commands until one fails, for this long in all."""
        side, logs, spent = self.environment, [], 0.0
        run = process.Finished(0, "")
        venvs.prepare(self.request.target, side)
        if not self.request.target.build:
            return run
        execute = functools.partial(
            side.place.execute, traces=traces, cwd=self.root, env=env, recording=recording
        )
        with console.step(title) as step:
            for argv in self.kind.commands(self):
                left = max(1.0, seconds - spent)
                run = execute(argv, timeout=left, step=step)
                if "--build-constraint cannot be used" in run.out:  # with pip's --no-build-isolation
                    env["PIP_BUILD_CONSTRAINT"] = ""
                    run = execute(argv, timeout=left, step=step)
                logs.append(run.out)
                spent += run.seconds
                if run.code:
                    break
        return run._replace(out="".join(logs), seconds=spent)

    def _products(self, record: slots.Record) -> list[Path]:
        """What the build made, without CMake's probes and the packages that it only installed."""
        outputs = (name for name in map(os.fsdecode, record.outputs) if name.startswith(f"{COPY}/"))
        made = (self.slot.work / name for name in outputs if not _is_probe(name))
        return self.kind.installed(self) or list(made)
