"""Making sure that each run of a command runs its tests.

A tool such as Make skips a test whose log, stamp or program an earlier run has left. But a check may also
compile for minutes, so its files are kept unless that is seen to skip a test.
"""

import functools
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from gpuvendor.environments.run import RunEnvironment
from gpuvendor.system import file_types, files
from gpuvendor.system.tracing.trace import Process, Trace


class Repeats:
    """The runs of one command in one trial. Each lies between `begin` and `end`."""

    def __init__(self, side: RunEnvironment) -> None:
        self._copy, self._folder = side.copy.resolve(), f"{Path(side.folder).resolve()}/"
        self._pins = tuple(f"{Path(pin.root).resolve()}/" for pin in side.pins)
        self._before: set[str] = set()  # the paths in the copy, when it was last listed
        self._created: set[str] = set()  # by the runs that ended well
        self._rewritten: set[str] = set()  # the files of the build and the project that those wrote to
        self._tests: int | None = None  # how many the first of those ran
        self._skips_tests: bool | None = None  # when it finds their files; None until that is seen
        self._undo_failure: Callable[[], None] | None = None

    @property
    def is_in_doubt(self) -> bool:
        """Whether the next run will find an earlier one's files, and must be traced to see what it skips."""
        return self._skips_tests is None and bool(self._created or self._rewritten)

    @property
    def is_settled(self) -> bool:
        """Whether a run that ends well can tell nothing more."""
        return self._tests is not None and not self.is_in_doubt

    def begin(self) -> None:
        if self._undo_failure:
            self._undo_failure()
            self._undo_failure = None
        if self._skips_tests:
            _undo(self._created, self._rewritten)
            self._created = set()
        if self._skips_tests or not self.is_settled:
            self._before = _paths(self._copy)

    def end(self, trace: Trace | None, *, has_failed: bool) -> bool:
        """Whether the run counts. One that skipped tests does not, unless it found a fault all the same."""
        if self.is_settled and not (has_failed or self._skips_tests):
            return True
        created = _paths(self._copy) - self._before
        rewritten = trace.written() & self._before if trace else set()
        if has_failed:
            self._undo_failure = functools.partial(_undo, created, rewritten)
            return True
        was_in_doubt = self.is_in_doubt
        self._created |= created
        self._rewritten |= rewritten - self._created
        if trace is None:  # so nothing shows that its files are harmless
            self._tests, self._skips_tests = 0, True
        elif self._tests is None:
            self._tests = self._count_tests(trace)
        elif was_in_doubt:
            self._skips_tests = self._count_tests(trace) < self._tests
            return not self._skips_tests
        return True

    def _count_tests(self, trace: Trace) -> int:
        """The programs that ran the trial's code or read a pin, other than to compile something."""

        def is_test(process: Process) -> bool:
            code = (process.program, *filter(file_types.is_library, process.reads))
            has_own_code = any(path.startswith(self._folder) for path in code)
            return has_own_code or any(path.startswith(self._pins) for path in process.reads)

        return sum(map(is_test, _not_compiling(trace)))


def _paths(top: Path) -> set[str]:
    """Folders too, since a target may be one."""
    found: set[str] = set()
    for parent, folders, names in os.walk(top):
        folders[:] = (name for name in folders if name != ".git")
        found.update(f"{parent}/{name}" for name in (*folders, *names))
    return found


def _undo(created: set[str], rewritten: set[str]) -> None:
    """A file that was there before stays, and is made to look out of date."""
    for path in sorted(created):
        files.remove(Path(path))
    for path in rewritten:
        with suppress(FileNotFoundError):
            os.utime(path, (0, 0))


def _not_compiling(trace: Trace) -> list[Process]:
    """The processes from which no path leads to compiled code that is still there."""
    needed = file_types.compiled_among(trace.written())
    others = list(trace.processes)
    while steps := [process for process in others if not needed.isdisjoint(process.results)]:
        others = [process for process in others if needed.isdisjoint(process.results)]
        needed.update(path for step in steps for path in step.reads)
    return others
