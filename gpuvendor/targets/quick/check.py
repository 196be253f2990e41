"""The quick answer for one target, or None where only a full build can give one."""

import functools
import time
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from gpuvendor.analysis import diagnostics
from gpuvendor.provenance.history import History
from gpuvendor.system import cache, console, file_types, process, trees
from gpuvendor.targets import base
from gpuvendor.targets.base import Build, BuildRequest
from gpuvendor.targets.includes import CODE, Includes
from gpuvendor.targets.quick import links, order, proof, recording
from gpuvendor.targets.quick.copy import Copy
from gpuvendor.targets.quick.recording import Compile, Recording
from gpuvendor.targets.quick.sweep import Failed, NeedsFullBuild, Sweep
from gpuvendor.targets.scratch import Recipe, build_key
from gpuvendor.toolchains import host
from gpuvendor.verdict.model import Sources
from gpuvendor.verdict.results import Artifacts, Result

HEAD_START_SECONDS = 120.0  # before a full build: for the recording, and again for starting compiles


def whole(kind: Recipe, requests: Sequence[BuildRequest], jobs: int) -> list[Build] | None:
    """Compile every source that the move can affect."""
    return _answer(kind, requests, jobs, seconds=None) if _count_sources(requests[-1]) else None


def head_start(kind: Recipe, requests: Sequence[BuildRequest], jobs: int) -> list[Build] | None:
    """Look for a break before both pins are built in full. With one source, that would gain nothing."""
    if _count_sources(requests[-1]) < 2:
        return None
    note = cache.note("head start", [build_key(request, request.layout()).inputs for request in requests])
    if cache.load(note, bool):
        return None
    builds = _answer(kind, requests, jobs, seconds=HEAD_START_SECONDS)
    cache.store(note, builds is None)
    return builds


def _count_sources(request: BuildRequest) -> int:
    names = [*request.layout().index, *(name for pin in request.used.values() for name in pin.tree.files)]
    return len({name.rpartition("/")[2] for name in names if file_types.is_source(name)})


def _answer(
    kind: Recipe, requests: Sequence[BuildRequest], jobs: int, seconds: float | None
) -> list[Build] | None:
    compiler = host.c_compiler(requests[-1].cell, requests[-1].place)
    if not compiler:
        return None
    check = _Check(kind, requests, compiler, jobs, seconds)
    try:
        return check.run()
    except NeedsFullBuild as why:
        check.discard()
        if check.is_whole:
            console.note(f"Building {requests[-1].target_name} in full, as {why}")
        return None


class _Check:
    def __init__(
        self, kind: Recipe, requests: Sequence[BuildRequest], compiler: str, jobs: int, seconds: float | None
    ) -> None:
        self.requests, self.compiler, self.jobs, self.seconds = requests, compiler, jobs, seconds
        self.is_whole = seconds is None
        self.new = Copy(kind, requests[1], jobs, seconds)
        self._old = functools.cache(lambda: Copy(kind, requests[0], jobs, seconds))
        self.sweep = Sweep(self.new, self._record_old)
        old_pins, new_pins = (request.pins for request in requests)
        self.moves = {
            name: (old_pins[name].tree, pin.tree)
            for name, pin in new_pins.items()
            if name in old_pins and old_pins[name].tree.name != pin.tree.name
        }

    def discard(self) -> None:
        self.new.discard()
        if self._old.cache_info().currsize:
            self._old().discard()

    def _record_old(self) -> tuple[Copy, Recording]:
        old = self._old()
        return old, recording.record(old, host.c_compiler(old.request.cell, old.place) or self.compiler)

    def _record_new(self) -> Recording:
        """As in a full build, a failure counts only the second time if the network may be its cause."""
        recorded = recording.record(self.new, self.compiler)
        if _is_conclusive(recorded) and self.new.trace.is_connected:
            return recording.record(self.new, self.compiler)
        return recorded

    def run(self) -> list[Build]:
        steps: list[Callable[[], Recording]] = [self._record_new]
        if self.is_whole:  # configuring keeps only one core busy
            steps.append(lambda: self.sweep.old()[1])
        recorded = process.in_parallel(lambda step: step(), steps, self.jobs)[0]
        if _has_leaked(self.new):
            raise NeedsFullBuild("the build copies its outputs out of the project")
        if recorded.run.code:
            return self._after_failed_recording(recorded)
        if not recorded.compiles or not recorded.is_faithful:
            raise NeedsFullBuild("its compile commands could not be recorded")
        if self.is_whole:
            if not _is_sound(self.sweep.old()[1]):
                raise NeedsFullBuild("its compile commands could not be recorded at the old pin")
            self._check_links(self.new, recorded)
            self.sweep.probes = recording.possible_probes(recorded.compiles, self.new.trace.read())
        self._compile(recorded.compiles)
        failed = self.sweep.broken or next(iter(self.sweep.failed), None)
        if not self.is_whole and not self.sweep.broken:
            raise NeedsFullBuild("no break was found")
        if (self.sweep.unaffected or failed) and not self.sweep.broken:
            self._check_old_probes()
        builds = self._builds(recorded)
        is_certain = not failed or (self.sweep.broken and failed.compile.is_required)
        if failed and not is_certain and not self._stops_the_build(failed):
            raise NeedsFullBuild(f"its build does not stop at {self._shown(failed.compile.path)}")
        return builds

    def _check_links(self, copy: Copy, recorded: Recording) -> None:
        if links.has_probe(copy, recorded, self.compiler):
            raise NeedsFullBuild("what it compiles depends on whether a link works")

    def _check_old_probes(self) -> None:
        """The old recording is a control only if its probes do pass, as it took them to."""
        old, recorded = self.sweep.old()
        self._check_links(old, recorded)
        keys = recording.possible_probes(recorded.compiles, old.trace.read())
        probes = [compile for compile in recorded.compiles if compile.key in keys]
        if failed := self.sweep.failing_at_old_pin(probes, self.jobs):
            name = failed[0].path.removeprefix(f"{old.top}/")
            raise NeedsFullBuild(f"{name} may be a probe, and fails at the old pin")

    def _stops_the_build(self, failed: Failed) -> bool:
        """Whether the build fails when it really compiles this source.

        The source may be only a probe. One that fails at both pins may need a file that is gone by now,
        so the build must give the same error.
        """
        again = Copy(self.new.scratch.kind, self.requests[1], self.jobs, None)
        run = recording.record(again, self.compiler, real=[failed.compile.key]).run
        again.discard()
        error = diagnostics.first_error(recording.portable(self.new, failed.run.out))
        is_same_error = error == diagnostics.first_error(recording.portable(again, run.out))
        return bool(run.code) and (bool(self.sweep.broken) or is_same_error)

    def _after_failed_recording(self, recorded: Recording) -> list[Build]:
        """A step that no placeholder came before, such as configuring, fails in the real build too."""
        if not _is_conclusive(recorded):
            raise NeedsFullBuild("it fails unless its sources are really compiled")
        old, before = self.sweep.old()
        if not _is_sound(before):
            raise NeedsFullBuild("its recording fails at both pins")
        return [_build(old, before.run, Artifacts()), _build(self.new, recorded.run, Artifacts())]

    def _shown(self, text: str) -> str:
        return text.replace(f"{self.new.top}/", "")

    def _ordered(self, compiles: list[Compile]) -> list[Compile]:
        roots = {name: self._shown(str(root)) for name, root in self.new.pins.items()}
        vendored = tuple(f"{root}/" for root in roots.values())
        own = [
            name for name in self.new.scratch.index if name.endswith(CODE) and not name.startswith(vendored)
        ]
        files = {name: self.new.top / name for name in own}
        for pin, move in self.moves.items():
            files |= {f"{roots[pin]}/{name}": tree.root / name for tree in move for name in tree.files}
        includes = Includes(files, {pin: roots[pin] for pin in self.moves})
        suspicion = order.Suspicion(order.names(self.moves.values()), includes, own)
        by_name = sorted(compiles, key=lambda compile: compile.path)
        return sorted(by_name, key=lambda compile: suspicion.of(self._shown(compile.path)), reverse=True)

    def _compile(self, compiles: list[Compile]) -> None:
        sweep = self.sweep
        changed = {
            name.rpartition("/")[2]
            for old, new in self.moves.values()
            for name in trees.differences(old.files, new.files)
        }

        def reads_no_changed_file(compile: Compile, texts: list[proof.Text]) -> bool:
            """A guess that spares a head start the old pin's recording. The full build makes up for it."""
            return changed.isdisjoint(path.rpartition("/")[2] for text in texts for path in text.files)

        def tell(failed: Failed) -> None:
            error = self._shown(base.failure(self.new.request, failed.run).detail)
            console.note(f"{self._shown(failed.compile.path)} does not compile at the new pin: {error}")

        def show_progress() -> None:
            step.detail = f"{sweep.count} of {len(compiles)} sources"

        if self.seconds:
            sweep.deadline = time.monotonic() + self.seconds
        with console.step(f"Compiling {self.new.request.title}") as step:
            sweep.run(
                self._ordered(compiles),
                jobs=self.jobs,
                is_unaffected=sweep.is_proved if self.is_whole else reads_no_changed_file,
                on_first_failure=tell,
                on_progress=show_progress,
            )

    def _builds(self, recorded: Recording) -> list[Build]:
        sweep = self.sweep
        old, before = sweep.old()
        sources = Sources(
            total=len(recorded.compiles),
            unaffected=len(sweep.unaffected) if self.is_whole else 0,
            compiled=len(sweep.compiled),
            failed=len(sweep.failed),
        )
        # After a break, what the old pin fails too is left out. Else both sides are in one order, to compare.
        known = {failed.compile.key for failed in sweep.failed_at_old}
        failures = sorted(sweep.failed, key=lambda failed: (failed is not sweep.broken, failed.compile.path))
        at_new = [failed for failed in failures if not sweep.broken or failed.compile.key not in known]
        at_old = [] if sweep.broken else sorted(sweep.failed_at_old, key=lambda failed: failed.compile.path)
        artifacts = Artifacts(is_linked=False, is_listed=self.new.scratch.kind.is_listed, sources=sources)
        warnings = ((), ()) if sweep.failed else sweep.deprecations(self.jobs)
        old_artifacts, new_artifacts = (replace(artifacts, warnings=found) for found in warnings)
        return [
            _build(old, _joined(at_old), old_artifacts, old.observed(sweep.reads(old, before))),
            _build(
                self.new, _joined(at_new), new_artifacts, self.new.observed(sweep.reads(self.new, recorded))
            ),
        ]


def _is_sound(recorded: Recording) -> bool:
    return not recorded.run.code and recorded.is_faithful


def _is_conclusive(recorded: Recording) -> bool:
    """Whether a recording failed where the real build would."""
    run = recorded.run
    is_own_fault = not recorded.compiles or diagnostics.has_compile_error(run.out)
    return bool(run.code) and recorded.is_faithful and not run.was_stopped and is_own_fault


def _has_leaked(copy: Copy) -> bool:
    """Whether the build put its outputs outside its folder. Only a full build will make those right."""
    outside = (path for path in copy.trace.written() if not path.startswith(str(copy.work.parent)))
    return copy.had_strays or any(map(recording.is_placeholder, outside))


def _joined(failures: Sequence[Failed]) -> process.Finished:
    """The failed compiles as one step, with a log in which each is in its folder, as make would say."""
    if not failures:
        return process.Finished(0, "")
    logs = (f"make: Entering directory '{failed.compile.folder}'\n{failed.run.out}" for failed in failures)
    return failures[0].run._replace(out="".join(logs))


def _build(copy: Copy, run: process.Finished, artifacts: Artifacts, seen: History | None = None) -> Build:
    return Build(
        request=copy.request,
        result=base.failure(copy.request, run) if run.code else Result("passed"),
        environment=copy.scratch.environment,
        artifacts=artifacts,
        history=seen or History(),
    )
