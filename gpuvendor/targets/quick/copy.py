"""A scratch copy for the quick answer. Its outputs are placeholders, so it does not outlast the run."""

import os
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path

from gpuvendor.config import values
from gpuvendor.provenance import labels, observing
from gpuvendor.provenance.history import History
from gpuvendor.system import cache, file_types, files, process, tracing
from gpuvendor.system.places import Place
from gpuvendor.system.tracing.trace import NO_PARENT, Process, Trace
from gpuvendor.targets import slots
from gpuvendor.targets.base import BuildRequest
from gpuvendor.targets.quick import strays
from gpuvendor.targets.quick.recording import Compile
from gpuvendor.targets.scratch import Recipe, Scratch, build_key


class Copy:
    """The `Site` of one trial."""

    def __init__(self, kind: Recipe, request: BuildRequest, jobs: int, seconds: float | None) -> None:
        """A recording is given up after `seconds`."""
        assert request.target.build
        layout = request.layout()
        self.request, self.jobs, self.timeout = request, jobs, values.seconds(request.target.build.timeout)
        self.seconds = min(seconds or self.timeout, self.timeout)
        self.scratch = Scratch(
            kind, request, layout, build_key(request, layout), slots.Slot(cache.temporary())
        )
        self.scratch.is_recording = True
        self.work, self.top = self.scratch.slot.work, self.scratch.top
        self.place: Place = request.place
        self.pins: Mapping[str, Path] = {pin.name: Path(pin.root) for pin in self.scratch.environment.pins}
        self.env: Mapping[str, str] = self.scratch.build_variables(jobs)
        self.trace = Trace()
        self.had_strays = False
        self._is_fresh = True

    def build(self, env: process.Env) -> process.Finished:
        if not self._is_fresh:
            self.scratch.start_over()
        self._is_fresh = False
        (self.work / "tmp").mkdir(exist_ok=True)
        traces = tracing.folder(name for pin in self.scratch.environment.pins for name in pin.files)
        title = f"Configuring {self.request.title}"
        run = self.scratch.run_commands(title, {**self.env, **env}, traces, self.seconds, "probes")
        self.trace = tracing.load(tracing.files_in(traces))
        self.had_strays |= strays.remove(self.trace, self.work, self.pins.values())
        return run

    def run(
        self, argv: process.Argv, cwd: Path, env: process.Env, is_too_late: Callable[[], bool] = lambda: False
    ) -> process.Finished:
        argv, env = self.place.command(argv, cwd, {**self.env, **env, "CCACHE_DISABLE": "1"})
        cwd = cwd if cwd.is_dir() else self.work
        return process.execute(argv, cwd=cwd, env=env, timeout=self.timeout, is_too_late=is_too_late)

    def discard(self) -> None:
        files.remove(self.scratch.slot.folder)

    def observed(self, reads: list[tuple[Compile, frozenset[str]]]) -> History:
        """The history of the recorded build, as if each source had been compiled from these files.

        The files are those that the preprocessor named, so the compilers themselves need no tracer.
        """
        record = self.scratch.slot.record
        assert record
        self.scratch.list_outputs(record)
        known = labels.Labels(self.scratch.environment)
        (self.work / "objects").mkdir(exist_ok=True)
        traced = {path: self._as_traced(path) for path in {path for _, read in reads for path in read}}
        for number, (compile, read) in enumerate(reads):
            output = shutil.copy(
                self.work.with_name("recording") / "empty.o", self.work / f"objects/{number}.o"
            )
            step = Process(NO_PARENT, compile.program, [compile.program, *compile.flags], compile.folder)
            step.reads = {os.path.realpath(compile.path), *filter(None, map(traced.get, read))}
            step.writes = {os.path.realpath(output)}
            self.trace.processes.append(step)
        for path in traced.values():
            if path.rpartition("/")[2] in known.by_last_name:
                self.trace.digests[path] = [*self.trace.digests.get(path, ()), labels.digest(path)]
        seen = observing.build(self.trace, known, self.request.target_name)
        seen.compiled = file_types.compiled_among(seen.trace.written())
        return seen

    def _as_traced(self, path: str) -> str:
        """A path as a trace would have it; empty for a name such as <built-in>."""
        container = self.place.container
        if container and not os.path.normpath(path).startswith(container.shared):
            return container.root + os.path.normpath(path)
        return os.path.realpath(path) if Path(path).is_file() else ""
