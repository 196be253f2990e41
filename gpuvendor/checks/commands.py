"""Running a project's own smoke and perf commands."""

import os
import re
import shlex
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from gpuvendor.checks import endings, formats, output
from gpuvendor.checks.sampling import Wanted
from gpuvendor.config import values
from gpuvendor.config.settings import Check, Target
from gpuvendor.environments.run import RunEnvironment, names_in
from gpuvendor.errors import EnvironmentFault
from gpuvendor.system import cache, console, process, tools, tracing
from gpuvendor.verdict.plan import matches
from gpuvendor.verdict.results import COMMAND, Result, Results, Run

_SANITIZER = re.compile(r"(?m)^SUMMARY: \w+Sanitizer: .*")
_ALIAS = re.compile(r"/tmp/gv-\w{10}/\d+/*")  # what a bundle has for a folder of the machine that built it
GIVE_UP_AFTER = 3  # rounds in which a side gave no time at all
_FULL_BELOW = 256 << 20
_HINT_LIMIT = 100_000  # the kernel's limit on one variable is 128 KiB
_PASSED_OUTPUT = 8192  # bytes of a passing test's output that CTest keeps; its summary comes last
# By default these are under $HOME, where one pin would find the kernels that the other compiled or tuned.
_JIT_CACHES = (
    "CUPY_CACHE_DIR",
    "CUTE_DSL_CACHE_DIR",
    "DG_JIT_CACHE_DIR",
    "FLASHINFER_WORKSPACE_BASE",
    "MIOPEN_CUSTOM_CACHE_DIR",
    "MIOPEN_USER_DB_PATH",
    "NUMBA_CACHE_DIR",
    "TORCHINDUCTOR_CACHE_DIR",
    "TORCH_EXTENSIONS_DIR",
    "TRITON_CACHE_DIR",
)


class _Ran(NamedTuple):
    finished: process.Finished
    file: Path
    trace: tracing.Trace
    mark: Path


class Commands:
    def __init__(
        self, target: Target, sides: Sequence[RunEnvironment], only: Sequence[str], step: console.Step
    ) -> None:
        self.target, self.sides, self.only, self.step = target, sides, only, step
        self.traces = [tracing.folder(names_in(sides)) for _ in sides]
        self.rounds = 0

    def _run(self, check: Check, number: int, suffix: str) -> _Ran:
        side, result = self.sides[number], cache.temporary() / f"result{suffix}"
        hint, mark = "\n".join(self.only), result.with_name("reached")
        env = side.environment() | {name: f"{side.folder}/jit/{name.lower()}" for name in _JIT_CACHES}
        env |= {"GPUVENDOR_RESULT": str(result), "GPUVENDOR_CASES": hint if len(hint) < _HINT_LIMIT else ""}
        if not side.place.python:  # a large package would be compiled again in each run
            env["PYTHONDONTWRITEBYTECODE"] = "1"  # a pin's folder in the cache is shared
        argv = endings.marked(check.run or shlex.join(map(str, _ctest(check, side, result, self.only))), mark)
        traces, seconds, probes = (
            self.traces[number],
            values.seconds(check.timeout),
            check is self.target.smoke,
        )
        run = side.place.execute(
            argv, traces, cwd=Path(side.cwd), env=env, timeout=seconds, probes=probes, gpu=True
        )
        folders = (side.cwd, tempfile.gettempdir())
        is_blamed = run.code and "No space left" in run.out
        if is_blamed and any(shutil.disk_usage(at).free < _FULL_BELOW for at in folders):
            raise EnvironmentFault(
                "the disk filled up during a check", "Free some space; see `gpuvendor cache`."
            )
        return _Ran(run, result, tracing.latest(self.traces[number]), mark)

    def _observed(self, number: int, ran: _Ran, results: Results, stopped: str = "") -> Run:
        """Without the paths that differ from one side to the other."""
        side, run = self.sides[number], ran.finished
        places = {str(side.copy): "<project>", side.folder: "<trial>", str(ran.file.parent): "<result>"}
        places |= {pin.root: f"<{pin.name}>" for pin in side.pins if not pin.root.startswith(side.folder)}
        places |= dict.fromkeys(side.place.folders, "<environment>")
        places |= {os.path.realpath(path): name for path, name in places.items()}
        pattern = re.compile("|".join(map(re.escape, sorted(places, key=len, reverse=True))))

        def plain(text: str) -> str:
            return pattern.sub(lambda found: places[found[0]], _ALIAS.sub(f"{side.folder}/", text))

        log = cache.keep_log(run.out) if any(each.outcome == "failed" for each in results.values()) else ""
        cases = {
            plain(case): replace(each, log=log, output=plain(each.output or each.detail))
            if each.outcome == "failed"
            else replace(each, output="")
            for case, each in results.items()
            if case == COMMAND or not self.only or any(matches(plain(case), glob) for glob in self.only)
        }
        if self.only:
            return Run(cases, stopped=stopped)
        folder, text = os.path.realpath(side.folder), plain(console.plain(run.out))
        exits = {ending for _, ending in endings.failed_programs(ran.trace, folder)}
        exits |= {f"the command ended with {run.ending}"} if run.code else set()
        is_smoke = ran.file.suffix == ".xml"
        unreported = tuple(map(plain, endings.unreported(ran.trace, folder, ran.file))) if is_smoke else ()
        signs = _signs(text, results, unreported)
        passed = output.passed(text) if results.keys() == {COMMAND} else 0
        return Run(cases, None, 0, stopped, tuple(sorted(map(plain, exits))), signs, unreported, passed)

    def smoke(self, wanted: Sequence[Wanted]) -> list[Run]:
        return [Run({}) if cases == () else self._smoke(number) for number, cases in enumerate(wanted)]

    def _smoke(self, number: int) -> Run:
        check = self.target.smoke
        assert check
        run, file, trace, mark = ran = self._run(check, number, ".xml")
        try:
            results = formats.read_last_tries(file)
        except formats.Unreadable as error:
            if run.code:
                stopped = "" if mark.exists() else endings.stopped_early(run, trace, mark)
                return self._observed(number, ran, {COMMAND: _failure(run)}, stopped)
            if file.exists():
                return self._observed(number, ran, {COMMAND: Result("skipped", str(error))})
            result = _without_cases(check, ran, os.path.realpath(self.sides[number].folder))
            return self._observed(number, ran, {COMMAND: result})
        if not run.code:
            return self._observed(number, ran, results)
        failed = [each for each in results.values() if each.outcome == "failed"]
        reports = [
            line for line in _SANITIZER.findall(run.out) if not any(line in each.output for each in failed)
        ]
        stopped = endings.stopped_early(run, trace, mark)
        if reports:
            results[COMMAND] = Result(
                "failed", f"{run.ending}\n{reports[0]}", "", "\n".join(reports), "sanitizer"
            )
        elif not (0 < run.code < 128 and failed):
            results[COMMAND] = _failure(run)
            stopped = (
                stopped or f"no case explains its ending ({run.ending}), so later cases may not have run"
            )
        return self._observed(number, ran, results, stopped)

    def sample(self, wanted: Wanted, count: int) -> Iterator[Sequence[Run]]:
        barren = 0
        for _ in range(count):
            self.rounds += 1
            self.step.detail = f"round {self.rounds}"
            order = range(len(self.sides))
            timed = {number: self._perf(number) for number in (order if self.rounds % 2 else reversed(order))}
            yield [timed[number] for number in order]
            barren += not all(any(each.metrics for each in run.cases.values()) for run in timed.values())
            if barren >= GIVE_UP_AFTER:
                return

    def _perf(self, number: int) -> Run:
        assert self.target.perf
        run, file, *_ = ran = self._run(self.target.perf, number, ".json")
        ending = {COMMAND: _failure(run)} if run.code else {}
        try:
            if not file.exists():
                raise formats.Unreadable("the command wrote no file at $GPUVENDOR_RESULT")
            results = formats.read_measures(file)
        except formats.Unreadable as error:
            skipped = {COMMAND: Result("skipped", str(error), cache.keep_log(run.out))}
            return self._observed(number, ran, ending or skipped)
        file.unlink()
        stopped = f"it ended with {run.ending}, so later cases may not have run" if run.code else ""
        return self._observed(number, ran, results | ending, stopped)


def _without_cases(check: Check, ran: _Ran, folder: str) -> Result:
    """Of a command that ended well and wrote no result file."""
    text = console.plain(ran.finished.out)
    if hidden := endings.hidden_failure(check.run or "", ran.trace, folder):
        return Result("failed", hidden, output=f"{hidden}\n{text}")
    if not output.passed(text) and output.summaries(text) >= max(
        1, len(endings.outermost_tests(ran.trace, folder))
    ):
        return Result("skipped", f"its output counts no test that passed, and {output.skipped(text)} skipped")
    return Result("passed")


def _signs(text: str, results: Results, unreported: Sequence[str]) -> dict[str, int]:
    """A case that passed may be a whole test program, with skips and a sanitizer's reports of its own."""
    cases = [each for case, each in results.items() if case != COMMAND]
    inner = console.plain("\n".join(each.output for each in cases if each.outcome == "passed"))
    reported = "\n".join(each.output for each in cases if each.outcome == "failed")
    skips = output.skipped(text) - sum(each.outcome == "skipped" for each in cases)
    signs = Counter(unreported) + (output.faults(text) - output.faults(reported)) + output.faults(inner)
    signs += Counter({"a test is skipped": max(0, skips) + output.skipped(inner)})
    if unreported or not cases:
        signs += output.complaints(text, has_failed=bool(unreported))
    return dict(signs)


def _failure(run: process.Finished) -> Result:
    last = [console.one_line(line) for line in run.out[-2000:].splitlines() if line.strip()][-2:]
    # A shell adds 128 to the signal of its last program.
    is_crash = not run.was_stopped and (run.code < 0 or 128 < run.code < 160)
    kind = (
        "hang"
        if run.timed_out
        else "sanitizer"
        if _SANITIZER.search(run.out)
        else "crash"
        if is_crash
        else run.ending
    )
    return Result("failed", "\n".join([run.ending, *last]), "", f"{run.ending}\n{run.out}", kind)


def _ctest(check: Check, side: RunEnvironment, result: Path, only: Sequence[str]) -> process.Argv:
    argv: list[str | Path] = [tools.CTEST, "--test-dir", side.env["GPUVENDOR_BUILD_DIR"]]
    if only and all(re.fullmatch(r"[\w./-]+", name) for name in only):
        argv += ["-R", f"^({'|'.join(only)})$"]
    extra = check.ctest if isinstance(check.ctest, tuple) else ()
    argv += ["--test-output-size-passed", str(_PASSED_OUTPUT), "--test-output-truncation", "middle"]
    return [*argv, "--output-junit", result, "--output-on-failure", "--no-tests=error", *extra]
