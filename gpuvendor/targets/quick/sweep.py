"""Compiling the sources that a move can affect: at the new pin, and at the old only if that fails."""

import functools
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from gpuvendor.system import cache, files, process
from gpuvendor.targets.quick import proof, recording
from gpuvendor.targets.quick.recording import Compile, Recording, Site

SECONDS_AFTER_A_BREAK = 600.0  # for which it goes on in search of further errors


class Failed(NamedTuple):
    compile: Compile
    run: process.Finished


class Sweep:
    """Its fields hold what it saw. Each success is cached, so an interrupted run goes on where it stopped."""

    def __init__(self, *, old: Site, new: Site, record_old: Callable[[], Recording], setup: str) -> None:
        """`setup` is a key of the toolchain."""
        self.old, self.new, self.setup = old, new, setup
        self._record_old, self._lock = functools.cache(record_old), threading.Lock()
        self.unaffected: list[Compile] = []
        self.compiled: list[Compile] = []
        self.failed: list[Failed] = []
        self.failed_at_old: list[Failed] = []
        self.broken: Failed | None = None  # the first that does not fail at the old pin
        self.deadline = float("inf")

    def old_recording(self) -> Recording:
        with self._lock:
            return self._record_old()

    def run(
        self,
        compiles: Sequence[Compile],
        *,
        jobs: int,
        is_unaffected: Callable[[Compile, list[proof.Text]], bool],
        on_break: Callable[[Failed], None],
        on_progress: Callable[[], None],
    ) -> None:
        def examine(compile: Compile) -> None:
            if time.monotonic() > self.deadline:
                return
            texts = list(proof.texts(self.new, compile))
            if texts[-1].digest and is_unaffected(compile, texts):
                self.unaffected.append(compile)
            elif not (run := self._compile(self.new, compile, texts)).code:
                self.compiled.append(compile)
            else:
                self.failed.append(Failed(compile, run))
                self._try_at_old_pin(Failed(compile, run), on_break)
            on_progress()

        process.in_parallel(examine, compiles, jobs)

    def _at_old_pin(self, compile: Compile) -> list[Compile]:
        """The commands of the old build for the same source, those with the same output first."""
        source = recording.portable(self.new, compile.path)
        same = [
            old for old in self.old_recording().compiles if recording.portable(self.old, old.path) == source
        ]
        return sorted(same, key=lambda old: old.key != compile.key)

    def is_proved(self, compile: Compile, texts: list[proof.Text]) -> bool:
        """Whether the old build has the same command, and the compiler would see the same text."""
        command = recording.spelled(self.new, compile)
        for old in self._at_old_pin(compile):
            if recording.spelled(self.old, old) == command:
                pairs = zip(texts, proof.texts(self.old, old), strict=False)
                return all(after.digest == before.digest for after, before in pairs)
        return False

    def _try_at_old_pin(self, failed: Failed, on_break: Callable[[Failed], None]) -> None:
        """One source that only the new pin breaks settles it, so the old pin is not tried for the others."""
        if self.broken:
            return
        if not self.old_recording().compiles:
            return
        for old in self._at_old_pin(failed.compile)[:1]:
            if (run := self._compile(self.old, old, list(proof.texts(self.old, old)))).code:
                self.failed_at_old.append(Failed(old, run))
                return
        with self._lock:
            is_first, self.broken = not self.broken, self.broken or failed
        if is_first:
            self.deadline = time.monotonic() + SECONDS_AFTER_A_BREAK
            on_break(failed)

    def _compile(self, site: Site, compile: Compile, texts: list[proof.Text]) -> process.Finished:
        digests = [text.digest for text in texts]
        note = cache.note("compiles", self.setup, files.key(recording.spelled(site, compile)), digests)
        if all(digests) and cache.load(note, bool):
            return process.Finished(0, "")
        # After a break only the errors matter, and without -Werror those come before any code is made.
        is_front_end = bool(self.broken) and not compile.is_nvcc and "-Werror" not in " ".join(compile.flags)
        with tempfile.TemporaryDirectory(dir=site.work) as folder:
            mode = ["-fsyntax-only"] if is_front_end else ["-c", "-o", f"{folder}/object.o"]
            argv = [compile.program, *compile.flags, *mode, compile.source]
            run = site.run(argv, Path(compile.folder), compile.env)
        if not run.code and all(digests) and not is_front_end:
            cache.store(note, True)
        return run
