"""Running a project's own smoke and perf commands."""

import re
import shutil
import statistics
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from gpuvendor.checks import formats
from gpuvendor.checks.sampling import Wanted
from gpuvendor.config import values
from gpuvendor.config.settings import Check, Target
from gpuvendor.environments.run import RunEnvironment
from gpuvendor.errors import EnvironmentFault
from gpuvendor.system import cache, console, process, tools
from gpuvendor.verdict.plan import matches
from gpuvendor.verdict.results import COMMAND, Result, Results

T = TypeVar("T")
GIVE_UP_AFTER = 3  # rounds in which a side gave no time at all
_FULL_BELOW = 256 << 20
_HINT_LIMIT = 100_000  # the kernel's limit on one variable is 128 KiB
# By default these are under $HOME, where one pin would find the kernels that the other compiled or tuned.
_JIT_CACHES = (
    "CUPY_CACHE_DIR",
    "CUTE_DSL_CACHE_DIR",
    "DG_JIT_CACHE_DIR",
    "FLASHINFER_WORKSPACE_BASE",
    "MIOPEN_CUSTOM_CACHE_DIR",
    "NUMBA_CACHE_DIR",
    "TORCHINDUCTOR_CACHE_DIR",
    "TORCH_EXTENSIONS_DIR",
    "TRITON_CACHE_DIR",
)


class Commands:
    def __init__(
        self, target: Target, sides: Sequence[RunEnvironment], only: Sequence[str], step: console.Step
    ) -> None:
        self.target, self.sides, self.only, self.step = target, sides, only, step
        self.traces = [cache.temporary() for _ in sides]
        self.rounds = 0

    def _run(self, check: Check, number: int, suffix: str) -> tuple[process.Finished, Path]:
        side, result = self.sides[number], cache.temporary() / f"result{suffix}"
        hint = "\n".join(self.only)
        env = side.environment() | side.tracing(self.traces[number])
        env |= {name: f"{side.folder}/jit/{name.lower()}" for name in _JIT_CACHES}
        env |= {"GPUVENDOR_RESULT": str(result), "GPUVENDOR_CASES": hint if len(hint) < _HINT_LIMIT else ""}
        argv = shell(check.run) if check.run else _ctest(check, side, result, self.only)
        run = process.execute(argv, cwd=Path(side.cwd), env=env, timeout=values.seconds(check.timeout))
        folders = (side.cwd, tempfile.gettempdir())
        is_blamed = run.code and "No space left" in run.out
        if is_blamed and any(shutil.disk_usage(at).free < _FULL_BELOW for at in folders):
            raise EnvironmentFault(
                "the disk filled up during a check", "Free some space; see `gpuvendor cache`."
            )
        return run, result

    def _chosen(self, results: Mapping[str, T]) -> dict[str, T]:
        return {
            case: result
            for case, result in results.items()
            if not self.only or any(matches(case, glob) for glob in self.only)
        }

    def smoke(self, wanted: Sequence[Wanted]) -> list[Results]:
        return [{} if cases == () else self._smoke(number) for number, cases in enumerate(wanted)]

    def _smoke(self, number: int) -> Results:
        assert self.target.smoke
        run, file = self._run(self.target.smoke, number, ".xml")
        if not file.exists():
            return {COMMAND: _failure(run) if run.code else Result("passed")}
        try:
            results = formats.read_tests(file)
        except formats.Unreadable as error:
            return {COMMAND: _failure(run) if run.code else Result("skipped", str(error))}
        explained = 0 < run.code < 128 and any(result.outcome == "failed" for result in results.values())
        log = cache.keep_log(run.out) if run.code else ""
        results = {
            case: replace(each, log=log, output=run.out) if each.outcome == "failed" else each
            for case, each in results.items()
        }
        return self._chosen(results) | ({COMMAND: _failure(run)} if run.code and not explained else {})

    def sample(self, wanted: Wanted, count: int) -> Iterator[Sequence[Results]]:
        barren = 0
        for _ in range(count):
            self.rounds += 1
            self.step.detail = f"round {self.rounds}"
            order = range(len(self.sides))
            timed = {number: self._perf(number) for number in (order if self.rounds % 2 else reversed(order))}
            yield [timed[number] for number in order]
            barren += not all(any(each.metrics for each in side.values()) for side in timed.values())
            if barren >= GIVE_UP_AFTER:
                return

    def _perf(self, number: int) -> Results:
        assert self.target.perf
        run, file = self._run(self.target.perf, number, ".json")
        ending: Results = {COMMAND: _failure(run)} if run.code else {}
        try:
            if not file.exists():
                raise formats.Unreadable("the command wrote no file at $GPUVENDOR_RESULT")
            read = self._chosen(formats.read_timings(file))
        except formats.Unreadable as error:
            return ending or {COMMAND: Result("skipped", str(error), cache.keep_log(run.out))}
        file.unlink()
        timings: Results = {
            case: each
            if isinstance(each, Result)
            else Result("passed", metrics={"time": statistics.median(each)})
            for case, each in read.items()
        }
        return timings | ending


def shell(command: str) -> process.Argv:
    """A script of several lines stops at the first that fails, which would otherwise go unseen."""
    return process.shell(f"set -e; {command}" if "\n" in command.strip() else command)


def _failure(run: process.Finished) -> Result:
    last = [console.one_line(line) for line in run.out[-2000:].splitlines() if line.strip()][-2:]
    return Result("failed", "\n".join([run.ending, *last]), cache.keep_log(run.out), run.out)


def _ctest(check: Check, side: RunEnvironment, result: Path, only: Sequence[str]) -> process.Argv:
    argv: list[str | Path] = [tools.CTEST, "--test-dir", side.env["GPUVENDOR_BUILD_DIR"]]
    if only and all(re.fullmatch(r"[\w./-]+", name) for name in only):
        argv += ["-R", f"^({'|'.join(only)})$"]
    extra = check.ctest if isinstance(check.ctest, tuple) else ()
    return [*argv, "--output-junit", result, "--output-on-failure", "--no-tests=error", *extra]
