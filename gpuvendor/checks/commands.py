"""Running a project's own smoke and perf commands, and writing down what they declare."""

import functools
import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from gpuvendor.checks import ctest, endings, formats, own_lines, switches, tallies
from gpuvendor.checks.repeats import Repeats
from gpuvendor.checks.sampling import Wanted
from gpuvendor.config import values
from gpuvendor.config.settings import Check, Target
from gpuvendor.environments.run import RunEnvironment, names_in
from gpuvendor.errors import EnvironmentFault
from gpuvendor.system import cache, console, process, tracing
from gpuvendor.verdict import prose
from gpuvendor.verdict.plan import matches
from gpuvendor.verdict.results import CRASH, HANG, Result, Results, Run, Tally

GIVE_UP_AFTER = 3  # rounds in which a side gave no time at all

_ALIAS = re.compile(r"/tmp/gv-\w{10}/\d+/*")  # what a bundle has for a folder of the machine that built it
_FULL_BELOW = 256 << 20
_HINT_LIMIT = 100_000  # the kernel's limit on one variable is 128 KiB
_SIGNALLED = range(129, 160)  # a shell adds 128 to the signal of its last program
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
    file: Path  # $GPUVENDOR_RESULT, in a folder of this run's own
    mark: Path  # which the command makes when it gets to its last statement


class Commands:
    is_repeated = True

    def __init__(
        self,
        target: Target,
        sides: Sequence[RunEnvironment],
        only: Sequence[str],
        step: console.Step,
        repeats: Sequence[Repeats],
    ) -> None:
        self.target, self.sides, self.only, self.step = target, sides, only, step
        self.traces = [tracing.folder(names_in(sides)) for _ in sides]
        self.results = cache.temporary()
        self.rounds = 0
        self.repeats = repeats
        self._ctest_sources = functools.cache(lambda number: ctest.sources(sides[number]))

    def _run(
        self,
        check: Check,
        number: int,
        suffix: str,
        recording: tracing.Recording,
        variables: process.Env,
    ) -> _Ran:
        side, folder = self.sides[number], Path(tempfile.mkdtemp(dir=self.results))
        result, mark, hint = folder / f"result{suffix}", folder / "reached", "\n".join(self.only)
        env = side.environment() | {name: f"{side.folder}/jit/{name.lower()}" for name in _JIT_CACHES}
        env |= {"GPUVENDOR_RESULT": str(result), "GPUVENDOR_CASES": hint if len(hint) < _HINT_LIMIT else ""}
        if not side.place.python:  # a large package would be compiled again in each run
            env["PYTHONDONTWRITEBYTECODE"] = "1"  # a pin's folder in the cache is shared
        if check is self.target.smoke:
            env |= switches.variables(folder, side.place.inherited() | env, Path(side.cwd), side.own_switches)
        command = check.run or shlex.join(map(str, ctest.command(check, side, result, self.only)))
        finished = side.place.execute(
            endings.marked(command, mark),
            tracing.folder() if recording == "nothing" else self.traces[number],
            cwd=Path(side.cwd),
            env={**env, **variables},
            timeout=values.seconds(check.timeout),
            recording=recording,
            results=folder,
            gpu=True,
        )
        is_blamed = finished.code and "No space left" in finished.out
        if is_blamed and any(
            shutil.disk_usage(at).free < _FULL_BELOW for at in (side.cwd, tempfile.gettempdir())
        ):
            raise EnvironmentFault(
                "the disk filled up during a check", "Free some space; see `gpuvendor cache`."
            )
        return _Ran(finished, result, mark)

    def _run_in_full(
        self,
        check: Check,
        number: int,
        suffix: str,
        recording: tracing.Recording,
        variables: Callable[[], process.Env] = dict,
    ) -> _Ran:
        """Run it until it has run all of its tests. `variables` is called for each attempt."""
        repeats, traces = self.repeats[number], self.traces[number]
        while True:
            is_rehearsal = recording == "nothing" and repeats.is_in_doubt  # the tracer would spoil its times
            seen: tracing.Recording = "files" if is_rehearsal else recording
            repeats.begin()
            ran = self._run(check, number, suffix, seen, variables())
            has_failed = bool(ran.finished.code or switches.headlines(switches.reports(ran.file.parent)))
            last = [] if seen == "nothing" else tracing.files_in(traces)[-1:]
            trace = tracing.load(last) if last and (has_failed or not repeats.is_settled) else None
            counts = repeats.end(trace, has_failed=has_failed)
            if has_failed or (counts and not is_rehearsal):
                return ran
            for path in last:
                path.unlink()

    def _path_remover(self, number: int, ran: _Ran) -> Callable[[str], str]:
        """A function that replaces the paths that differ from one side to the other."""
        side = self.sides[number]
        places = {str(side.copy): "<project>", side.folder: "<trial>", str(ran.file.parent): "<result>"}
        places |= {pin.root: f"<{pin.name}>" for pin in side.pins if not pin.root.startswith(side.folder)}
        places |= dict.fromkeys(side.place.folders, "<environment>")
        outside = [path for path in places if not path.startswith(side.folder)]
        # pytest gives a library's file from the current folder, if that is shorter.
        relative = {os.path.relpath(path, side.cwd): places[path] for path in outside}
        places |= {os.path.realpath(path): name for path, name in places.items()}
        places |= {path: name for path, name in relative.items() if path.strip("./")}
        pattern = re.compile("|".join(map(re.escape, sorted(places, key=len, reverse=True))))
        return lambda text: pattern.sub(lambda found: places[found[0]], _ALIAS.sub(f"{side.folder}/", text))

    def _owner(self, number: int, case: str, result: Result) -> str:
        """The pin that defines a case. pytest names no file, but a case's name starts with its path."""
        side = self.sides[number]
        is_ctest = self.target.smoke and self.target.smoke.ctest is not None
        source = self._ctest_sources(number).get(case, result.source) if is_ctest else result.source
        path = os.path.normpath(Path(side.cwd, source or case.replace(".", "/")))
        for pin in side.pins:
            folders = (pin.root, *(f"{side.folder}/{folder}" for folder in pin.downloads))
            if path.startswith(tuple(f"{folder}/" for folder in folders)):
                return pin.name
        return ""

    def _is_chosen(self, case: str) -> bool:
        """A module's name chooses its cases, since a runner reports one that it cannot load by that name."""
        return not self.only or any(matches(case, glob) or case.startswith(f"{glob}.") for glob in self.only)

    def _chosen(
        self, results: Results, plain: Callable[[str], str], log: str, *, with_skips: bool
    ) -> Results:
        """The cases that were asked for, with what is kept of their output."""
        chosen = {}
        for case, result in results.items():
            if not self._is_chosen(plain(case)):
                continue
            if result.outcome == "failed":
                result = replace(result, log=log, output=plain(result.output or result.detail))
            elif result.output:
                result = replace(result, output=plain(_alarms(result.output, with_skips=with_skips)))
            chosen[plain(case)] = result
        return chosen

    def _timed(self, result: Result) -> Result:
        return replace(result, seconds=None) if self.target.perf is False else result

    def smoke(self, wanted: Sequence[Wanted]) -> list[Run]:
        sides = enumerate(wanted)
        return [
            Run({}) if cases == () else self.smoke_with(number, dict, "probes") for number, cases in sides
        ]

    def smoke_with(
        self, number: int, variables: Callable[[], process.Env], recording: tracing.Recording
    ) -> Run:
        """Run one side's smoke command with the further variables that the function gives."""
        assert self.target.smoke
        ran = self._run_in_full(self.target.smoke, number, ".xml", recording, variables)
        side, finished, plain = self.sides[number], ran.finished, self._path_remover(number, ran)
        reports = switches.reports(ran.file.parent)
        headlines = tuple(map(plain, switches.headlines(reports)))
        command = replace(_ending(finished, headlines, plain), seconds=finished.seconds)
        declared: Results | None = None
        try:
            declared = formats.read_last_tries(ran.file)
        except formats.Unreadable as error:
            if ran.file.exists() and not finished.code:
                command = Result("skipped", str(error))
        cases = declared or {}
        inner = {
            case: result
            for case, result in switches.cases(ran.file.parent, ran.file).items()
            if case not in cases
        }
        has_failed_case = any(result.outcome == "failed" for result in cases.values())
        log = cache.keep_log(finished.out + reports) if finished.code or has_failed_case or headlines else ""

        def kept(results: Results) -> Results:
            owned = {
                case: replace(
                    own_lines.located(side, self._timed(result)),
                    owner=self._owner(number, case, result),
                    source="",
                )
                for case, result in results.items()
            }
            return self._chosen(owned, plain, log, with_skips=not inner)

        failed = (case for case, result in (cases | inner).items() if result.outcome == "failed")
        warnings, stop = own_lines.warnings(side, finished.out), None
        if finished.code and recording == "probes":
            trace = tracing.load(tracing.files_in(self.traces[number])[-1:])
            stop = endings.stop(finished, trace, ran.mark, has_cases=declared is not None)
        return Run(
            cases=kept(cases),
            command=replace(self._timed(command), log=log, line=own_lines.of_failure(side, command.detail)),
            has_result_file=declared is not None,
            has_failed_case=has_failed_case,
            has_other_failure=not all(self._is_chosen(plain(case)) for case in failed),
            stop=stop,
            inner=kept(inner),
            tally=tallies.read(finished.out) if declared is None else Tally(),
            reports=headlines,
            alarms=plain(_alarms(finished.out, with_skips=not (cases or inner))),
            warnings=tuple(found._replace(cause=plain(found.cause)) for found in warnings),
        )

    def sample(self, wanted: Wanted, count: int) -> Iterator[Sequence[Run]]:
        """The tracer slows every `open`, so it sees one run of each side, which is not timed."""
        assert isinstance(self.target.perf, Check)
        order = range(len(self.sides))
        if not self.rounds:
            for number in order:
                self._run_in_full(self.target.perf, number, ".json", "files")
        barren = 0
        for _ in range(count):
            self.rounds += 1
            self.step.detail = f"round {self.rounds}"
            timed = {number: self._perf(number) for number in (order if self.rounds % 2 else reversed(order))}
            yield [timed[number] for number in order]
            barren += not all(any(result.metrics for result in run.cases.values()) for run in timed.values())
            if barren >= GIVE_UP_AFTER:
                return

    def _perf(self, number: int) -> Run:
        assert isinstance(self.target.perf, Check)
        ran = self._run_in_full(self.target.perf, number, ".json", "nothing")
        finished, plain = ran.finished, self._path_remover(number, ran)
        command = _ending(finished, (), plain)
        try:
            if not ran.file.exists():
                raise formats.Unreadable("the command wrote no file at $GPUVENDOR_RESULT")
            results = formats.read_measures(ran.file)
        except formats.Unreadable as error:
            command = command if finished.code else Result("skipped", str(error))
            return Run({}, command=replace(command, log=cache.keep_log(finished.out)))
        ran.file.unlink()
        has_failed = finished.code or any(result.outcome == "failed" for result in results.values())
        log = cache.keep_log(finished.out) if has_failed else ""
        cases = self._chosen(results, plain, log, with_skips=False)
        return Run(cases, command=replace(command, log=log), has_result_file=True)


def _alarms(output: str, *, with_skips: bool) -> str:
    return prose.alarms(own_lines.without_notices(console.plain(output)), with_skips=with_skips)


def _ending(finished: process.Finished, reports: Sequence[str], plain: Callable[[str], str]) -> Result:
    """How a command ended. The kind of an ordinary failure is its exit code."""
    if not finished.code:
        return Result("passed")
    kind = finished.ending
    if finished.was_stopped:
        kind = HANG
    elif finished.code < 0 or finished.code in _SIGNALLED:
        kind = CRASH
    last = [console.one_line(line) for line in finished.out[-2000:].splitlines() if line.strip()][-2:]
    detail = "\n".join([finished.ending, *reports[:1], *last])
    output = "\n".join([finished.ending, plain(finished.out), *reports])
    return Result("failed", detail, output=output, kind=kind)
