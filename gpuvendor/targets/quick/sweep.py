"""Compiling the sources that a move can affect: at the new pin, and at the old only if that fails."""

import functools
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from gpuvendor.analysis import build_errors
from gpuvendor.system import cache, process
from gpuvendor.targets import base
from gpuvendor.targets.quick import proof, recording
from gpuvendor.targets.quick.copy import Copy
from gpuvendor.targets.quick.recording import Compile, Recording
from gpuvendor.verdict.results import Diagnostic

SECONDS_AFTER_A_BREAK = 600.0  # for which it goes on in search of further errors


class NeedsFullBuild(Exception):
    """Its text says why."""


class Failed(NamedTuple):
    compile: Compile
    run: process.Finished


class Sweep:
    """Its fields hold what it saw. Each success is cached, so an interrupted run goes on where it stopped."""

    def __init__(self, new: Copy, record_old: Callable[[], tuple[Copy, Recording]]) -> None:
        self.new = new
        self.probes: set[str] = set()  # by key; the recording took them to pass, so each must be tried
        self.unaffected: list[Compile] = []
        self.compiled: list[Compile] = []
        self.failed: list[Failed] = []
        self.failed_at_old: list[Failed] = []
        self.deprecating: list[tuple[Compile, str]] = []  # compiled, but warned of a deprecation; its log
        self.broken: Failed | None = None  # the first that does not fail at the old pin
        self.deadline = float("inf")  # after which no further source is begun
        self._record_old, self._lock = functools.cache(record_old), threading.Lock()
        self._one_control = threading.Lock()  # the first may settle it, and a kernel can take minutes
        self._read: dict[tuple[Copy, str], frozenset[str]] = {}

    @property
    def count(self) -> int:
        return len(self.unaffected) + len(self.compiled) + len(self.failed)

    def old(self) -> tuple[Copy, Recording]:
        with self._lock:
            return self._record_old()

    def reads(self, copy: Copy, recorded: Recording) -> list[tuple[Compile, frozenset[str]]]:
        """The files that each of a trial's sources was seen to read."""
        return [(compile, self._read.get((copy, compile.key), frozenset())) for compile in recorded.compiles]

    def run(
        self,
        compiles: Sequence[Compile],
        *,
        jobs: int,
        is_unaffected: Callable[[Compile, list[proof.Text]], bool],
        on_first_failure: Callable[[Failed], None],
        on_progress: Callable[[], None],
    ) -> None:
        def examine(compile: Compile) -> None:
            if time.monotonic() > self.deadline:
                return
            texts = self._texts(self.new, compile)
            if any(text.needs_its_build for text in texts):
                source = compile.path.removeprefix(f"{self.new.top}/")
                raise NeedsFullBuild(f"{source} imports a module, or the build rewrites or removes its files")
            can_be_proved = compile.key not in self.probes and all(text.digest for text in texts)
            if can_be_proved and is_unaffected(compile, texts):
                self.unaffected.append(compile)
            elif not (run := self._compile(self.new, compile, texts)).code:
                self.compiled.append(compile)
                if build_errors.has_deprecation(run.out):
                    self.deprecating.append((compile, run.out))
            elif not self._was_given_up(run):
                self.failed.append(failed := Failed(compile, run))
                if self.failed[0] is failed:
                    on_first_failure(failed)
                self._check_for_first_break(failed)
            on_progress()

        process.in_parallel(examine, compiles, jobs)

    def _is_too_late(self) -> bool:
        """Once a break has settled the verdict, one slow kernel must not hold the report back."""
        return bool(self.broken) and time.monotonic() > self.deadline

    def _was_given_up(self, run: process.Finished) -> bool:
        return run.timed_out and self._is_too_late()

    def _texts(self, copy: Copy, compile: Compile, like: Sequence[proof.Text] = ()) -> list[proof.Text]:
        """The source's texts, up to the first that differs from those that are given."""
        texts: list[proof.Text] = []
        for number, text in enumerate(proof.texts(copy, compile)):
            texts.append(text)
            self._read[copy, compile.key] = self._read.get((copy, compile.key), frozenset()) | text.files
            if like and (number == len(like) or text.digest != like[number].digest):
                break
        return texts

    @functools.cached_property
    def _old_by_source(self) -> dict[str, list[Compile]]:
        old, recorded = self.old()
        found: dict[str, list[Compile]] = {}
        for compile in recorded.compiles:
            found.setdefault(recording.portable(old, compile.path), []).append(compile)
        return found

    def _at_old_pin(self, compile: Compile) -> Compile | None:
        """The old build's command for the same source: the same command if it has it, or the same output."""
        old, command = self.old()[0], recording.spelled(self.new, compile)
        same_source = self._old_by_source.get(recording.portable(self.new, compile.path), [])
        return min(
            same_source,
            key=lambda other: (recording.spelled(old, other) != command, other.key != compile.key),
            default=None,
        )

    def is_proved(self, compile: Compile, texts: list[proof.Text]) -> bool:
        """Whether the old build has the same tools and command, and the compiler would see the same text."""
        old, before = self.old()[0], self._at_old_pin(compile)
        if not before:
            return False
        return _inputs(old, before, self._texts(old, before, like=texts)) == _inputs(self.new, compile, texts)

    def failing_at_old_pin(self, probes: Sequence[Compile], jobs: int) -> list[Compile]:
        old = self.old()[0]
        self.probes |= {probe.key for probe in probes}
        runs = process.in_parallel(lambda one: self._compile(old, one, self._texts(old, one)), probes, jobs)
        return [probe for probe, run in zip(probes, runs, strict=True) if run.code]

    def deprecations(self, jobs: int) -> tuple[tuple[Diagnostic, ...], ...]:
        """Each pin's. Only the sources that have one at the new pin are compiled at the old."""
        old = self.old()[0]

        def at_old_pin(compile: Compile) -> tuple[Compile, str]:
            return compile, self._compile(old, compile, self._texts(old, compile)).out

        def read(copy: Copy, logs: Sequence[tuple[Compile, str]]) -> tuple[Diagnostic, ...]:
            files = build_errors.Files.of(copy.scratch.environment, copy.scratch.index)
            log = "".join(f"make: Entering directory '{compile.folder}'\n{out}" for compile, out in logs)
            return tuple(
                found for found in build_errors.warnings(log, files) if "deprecat" in found.cause.lower()
            )

        before = list(filter(None, (self._at_old_pin(compile) for compile, _ in self.deprecating)))
        return read(old, process.in_parallel(at_old_pin, before, jobs)), read(self.new, self.deprecating)

    def _check_for_first_break(self, failed: Failed) -> None:
        """One source that only the new pin breaks settles it, so the old pin is not tried for the others."""
        old, recorded = self.old()
        with self._one_control:
            if self.broken or recorded.run.code:
                return
            if before := self._at_old_pin(failed.compile):
                run = self._compile(old, before, self._texts(old, before))
                if run.code:
                    self.failed_at_old.append(Failed(before, run))
                    return
            self.deadline = time.monotonic() + SECONDS_AFTER_A_BREAK
            self.broken = failed

    def _compile(self, copy: Copy, compile: Compile, texts: list[proof.Text]) -> process.Finished:
        link = compile.link if compile.key in self.probes else None
        inputs = _inputs(copy, compile, texts)
        if link is None:
            note = cache.note("compiles", *inputs)
        else:  # a probe may ask for a library, even one of a pin's
            note = cache.note("links", *inputs, copy.scratch.key.inputs)
        is_all_known = all(text.digest for text in texts)
        if is_all_known and cache.load(note, bool):
            return process.Finished(0, "")
        # After a break only the errors matter, and without -Werror those come before any code is made.
        is_front_end = bool(self.broken) and not compile.is_nvcc and "-Werror" not in " ".join(compile.flags)
        with tempfile.TemporaryDirectory(dir=copy.work) as folder:
            if is_front_end:
                rest = ["-fsyntax-only", compile.source]
            elif link is None:
                rest = ["-c", "-o", f"{folder}/object.o", compile.source]
            else:
                rest = ["-o", f"{folder}/probe", compile.source, *link]
            argv = [compile.program, *compile.flags, *rest]
            run = copy.run(argv, Path(compile.folder), compile.env, self._is_too_late)
        if self._was_given_up(run):
            return run
        if run.code:
            base.failure(copy.request, run)  # which raises if the machine is at fault
            return run._replace(out=proof.with_includers(run.out, texts))
        if is_all_known and not is_front_end and not build_errors.has_deprecation(run.out):
            cache.store(note, True)
        return run


def _inputs(copy: Copy, compile: Compile, texts: list[proof.Text]) -> tuple[str, str, list[str]]:
    """All that decides whether a source compiles: the toolchain, the command and the text."""
    return copy.scratch.key.setup, recording.spelled(copy, compile), [text.digest for text in texts]
