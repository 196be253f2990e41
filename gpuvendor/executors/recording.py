"""Running a target's smoke tests again with their launches recorded, and timing the kernels that differ."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from gpuvendor import toolchains
from gpuvendor.analysis import machine_code
from gpuvendor.checks import sampling
from gpuvendor.checks.commands import Commands
from gpuvendor.checks.repeats import Repeats
from gpuvendor.environments.run import RunEnvironment
from gpuvendor.errors import Missing, Unreadable
from gpuvendor.executors.job import Job, Task
from gpuvendor.system import cache, console, files, process, tracing
from gpuvendor.toolchains import Gpu
from gpuvendor.verdict import kernels, noise, perf
from gpuvendor.verdict.launches import NEW, OLD, Comparison
from gpuvendor.verdict.reach import Reach
from gpuvendor.verdict.results import Kernel, Launches, Recording, Run, TargetResult


def applies(job: Job, task: Task) -> bool:
    return job.cell.has_gpu and task.target.smoke is not None


def _recorder(job: Job, side: RunEnvironment) -> Path:
    return Path(side.recorder or toolchains.BACKENDS[job.cell.backend].recorder(job.cell, side.place))


def with_recorders(job: Job) -> Job:
    """For a job that goes to another machine, which may have neither a compiler nor a network."""
    tasks = []
    for task in job.tasks:
        with suppress(Missing):  # that machine tries again, and reports it
            if applies(job, task):
                sides = tuple(replace(side, recorder=str(_recorder(job, side))) for side in task.sides)
                task = replace(task, sides=sides)
        tasks.append(task)
    return replace(job, tasks=tuple(tasks))


class _Sides:
    """The recorded runs of each side so far."""

    is_repeated = False

    def __init__(self, job: Job, task: Task, step: console.Step, repeats: Sequence[Repeats]) -> None:
        from gpuvendor.analysis.launches import Reader  # which imports NumPy

        self.job, self.step, self.backend = job, step, toolchains.BACKENDS[job.cell.backend]
        self.recorders = [_recorder(job, side) for side in task.sides]
        self.commands = Commands(task.target, task.sides, job.cases, step, repeats)
        self.readers = [Reader(cache.temporary()) for _ in task.sides]
        self.runs: list[list[Run]] = [[] for _ in task.sides]
        self.comparison = Comparison()
        self._sampled = 0
        self._variables: set[str] = set()  # that lead to the recorder

    def record(self, number: int) -> None:
        """The tracer sees a side's first run, to tell whether the recorder reached every process."""
        folder, reader = cache.temporary(), self.readers[number]

        def variables() -> process.Env:
            for earlier in folder.iterdir():  # of an attempt that did not count
                files.remove(earlier)
            given = self.backend.recording(self.recorders[number], folder, reader.modules)
            self._variables.update(given)
            return given

        run = self.commands.smoke_with(number, variables, "nothing" if self.runs[number] else "files")
        try:
            launches = reader.read(folder)
        except Unreadable as error:
            launches = Launches(error=str(error))
        files.remove(folder)
        self.runs[number].append(replace(run, launches=launches))

    def record_round(self) -> None:
        done = len(self.runs[NEW])
        self.step.detail = f"round {done + 1}"
        for number in sorted(range(len(self.runs)), reverse=done % 2 == 1):
            self.record(number)

    def sample(self, wanted: sampling.Wanted, count: int) -> Iterator[Sequence[Run]]:
        """It starts with the rounds that were recorded to settle the cases."""
        for _ in range(count):
            if self._sampled == len(self.runs[NEW]):
                self.record_round()
            self._sampled += 1
            yield [
                kernels.measured(self.runs[side][self._sampled - 1], self.comparison, side)
                for side in (OLD, NEW)
            ]

    def time(self, sides: Sequence[TargetResult]) -> None:
        """Record until it is clear that nothing needs timing, or until the statistics have enough."""
        is_alone = len(self.runs) == 1
        for _ in range(sampling.ROUNDS_ALONE if is_alone else perf.BATCH):
            self.record_round()
            self.comparison = kernels.compare(sides, self.runs, self.job.rules)
            if not self.comparison.needs_timing:
                return
        if not is_alone:
            timed = sampling.run_perf(self, len(self.runs), self.job.rules, noise.Expected())
            for runs, samples in zip(self.runs, timed, strict=True):
                pairs = zip(runs, samples, strict=True)
                runs[:] = [replace(run, wanted=sample.wanted, batch=sample.batch) for run, sample in pairs]

    def has_lost_variable(self, number: int) -> bool:
        processes = tracing.load(tracing.files_in(self.commands.traces[number])).processes
        lacking = (process for process in processes if process.lost_variables & self._variables)
        return any(self.backend.is_used_by(process.reads) for process in lacking)

    def described(self, number: int, cases: Sequence[str]) -> tuple[Kernel, ...]:
        """The kernels of these cases, as the GPU loaded them."""
        names = {name for case in cases for name in self.comparison.cases[case].names(number)}
        if not (modules := self.readers[number].modules_with(names)):
            return ()
        try:
            found = machine_code.read_kernels(modules, self.job.cell.backend, self.backend.binary_tools(None))
        except Unreadable:
            return ()  # the times stand without it
        return tuple(kernel for kernel in found if kernel.name in names)


def _archs(job: Job, sides: Sequence[TargetResult], gpu: Gpu) -> tuple[str, ...]:
    built = {kernel.arch for kernel in sides[NEW].build.artifacts.kernels}
    return toolchains.BACKENDS[job.cell.backend].preferred(gpu, built)


def _may_have_changes(job: Job, sides: Sequence[TargetResult], gpu: Gpu) -> bool:
    if len(sides) == 1:
        return False
    if any(side.build.artifacts.unread for side in sides):
        return True
    return any(kernels.own_and_changed(list(map(Reach, sides)), _archs(job, sides, gpu)).values())


def _has_kernels_to_look_for(job: Job, gpu: Gpu) -> bool:
    """In any target, since the tests of one may be what launches a kernel that another has built."""
    builds = ([trial.targets[task.name] for trial in job.built] for task in job.tasks if applies(job, task))
    return not job.cases and any(_may_have_changes(job, sides, gpu) for sides in builds)


def run(
    job: Job,
    task: Task,
    sides: Sequence[TargetResult],
    gpu: Gpu,
    repeats: Sequence[Repeats],
    *,
    is_unsafe: bool,
) -> list[TargetResult]:
    """Add a recording to each side. Where nothing is timed, it is only needed to see changed kernels run."""
    blank = Recording(
        archs=_archs(job, sides, gpu), has_all_tests=not job.cases, is_timed=task.is_timed_by_smoke
    )
    if is_unsafe or not (task.is_timed_by_smoke or _has_kernels_to_look_for(job, gpu)):
        return [replace(side, recording=blank) for side in sides]
    with console.step(f"Recording the kernels of {task.name} in {job.name}") as step:
        try:
            recorded = _Sides(job, task, step, repeats)
        except Missing as missing:
            blocked = replace(blank, obstacle=f"{missing.cause}. {missing.remedy}")
            return [replace(side, recording=blocked) for side in sides]
        if task.is_timed_by_smoke:
            recorded.time(sides)
        else:
            recorded.record(len(sides) - 1)
        results = []
        for number, (side, runs) in enumerate(zip(sides, recorded.runs, strict=True)):
            recording = replace(blank, runs=tuple(runs), has_lost_variable=recorded.has_lost_variable(number))
            results.append(replace(side, recording=recording))
        return _with_causes(results, recorded) if task.is_timed_by_smoke and len(sides) > 1 else results


def _with_causes(sides: list[TargetResult], recorded: _Sides) -> list[TargetResult]:
    """Read the machine code of the kernels that are slower. To read all that a library loads takes long."""
    found, _ = kernels.judge_times(sides, recorded.job.rules)
    slow = [judged.case for judged in found if "kernels" in judged.facts]
    return [
        replace(side, recording=replace(side.recording, described=recorded.described(number, slow)))
        for number, side in enumerate(sides)
        if side.recording
    ]
