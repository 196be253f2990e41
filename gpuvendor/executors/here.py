"""Running a cell's checks on this machine."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path

from msgspec.structs import replace

from gpuvendor import targets, toolchains
from gpuvendor.checks import sampling
from gpuvendor.checks.repeats import Repeats
from gpuvendor.environments.run import RunEnvironment
from gpuvendor.executors import recording
from gpuvendor.executors.job import Job, Setting, Task, Trials
from gpuvendor.provenance import observing
from gpuvendor.system import console, files
from gpuvendor.toolchains import Gpu, Missing, cuda
from gpuvendor.verdict import gates, kernels, noise
from gpuvendor.verdict.results import Run, TargetResult

# Not the user's TMPDIR or cache: every run on the machine must find the same lock.
_MACHINE = Path("/dev/shm") if Path("/dev/shm").is_dir() else Path(tempfile.gettempdir())


def obstacle(job: Job) -> str:
    try:
        gpus = toolchains.gpus(job.cell.backend)
    except Missing as missing:
        return f"{missing.cause}. {missing.remedy}"
    if gpus and not any(toolchains.BACKENDS[job.cell.backend].can_run(gpus[0], arch) for arch in job.arch):
        cause = f"no GPU for {' or '.join(job.arch)}: this one is {gpus[0].name} ({gpus[0].arch})"
        return f"{cause}. Add {gpus[0].arch} to the cell's `arch`."
    return ""


@contextmanager
def exclusive(gpus: list[Gpu]) -> Iterator[None]:
    """All of them, since a project's command may use any that it sees."""
    with ExitStack() as stack:
        for gpu in sorted(gpus, key=lambda gpu: gpu.uuid):
            stack.enter_context(files.locked(_MACHINE / f"gpuvendor-{gpu.uuid}.lock", gpu.name))
        yield


def run(job: Job, setting: Setting) -> Trials:
    gpus = shown = toolchains.gpus(job.cell.backend)
    watch = toolchains.BACKENDS[job.cell.backend].watch(gpus)
    results = [dict(trial.targets) for trial in job.built]
    is_unsafe = False  # once it is, timings are not sampled to the end
    with setting, exclusive(gpus):
        notes = watch.busy("before the checks began")
        for task in with_runtimes(job):
            sides = [trial[task.name] for trial in results]
            repeats = {gate: [Repeats(side) for side in task.sides] for gate in ("smoke", "perf")}
            sides, is_refused = _with_driver_gaps(job, task, sides, gpus)
            # A perf gate that has no command of its own is left to the recording.
            with_command = [gate for gate in task.gates if gate in task.target.gates]
            if is_refused:
                with_command = []
            for gate in with_command:
                with watch.throttling(task.name, notes) if gate == "perf" else nullcontext():
                    sides = _checked(job, task, gate, sides, gpus, repeats[gate], is_unsafe=is_unsafe)
                is_unsafe = is_unsafe or gates.blocks(gate, sides, job.rules)
            if recording.applies(job, task) and not is_refused:
                with watch.throttling(task.name, notes) if task.is_timed_by_smoke else nullcontext():
                    sides = recording.run(job, task, sides, gpus[0], repeats["smoke"], is_unsafe=is_unsafe)
            elif not (gpus or is_unsafe) and (used := _used_by_host_tests(task, sides)):
                backend, visible = used
                watch, shown = toolchains.BACKENDS[backend].watch(visible), visible
                on_gpu = replace(job, cell=replace(job.cell, backend=backend))
                with exclusive(visible), watch.throttling(task.name, notes):
                    sides = recording.run(on_gpu, task, sides, visible[0], repeats["smoke"], is_unsafe=False)
            is_unsafe = is_unsafe or kernels.blocks(sides, job.rules)
            for trial, side in zip(results, sides, strict=True):
                trial[task.name] = side
        notes += watch.busy("after the checks ended")
    gpu = f"{shown[0].name} ({shown[0].arch})" if shown else ""
    return tuple(
        replace(trial, targets=checked, gpu=gpu, driver=watch.driver(), notes=tuple(dict.fromkeys(notes)))
        for trial, checked in zip(job.built, results, strict=True)
    )


def _used_by_host_tests(task: Task, sides: Sequence[TargetResult]) -> tuple[str, list[Gpu]] | None:
    """A Python project needs no GPU toolchain, so its cell may be a host's while its tests use the GPU."""
    if not task.is_timed_by_smoke:
        return None
    for backend in sorted({name for side in sides for name in side.checks["smoke"].backends}):
        with suppress(Missing):
            return backend, toolchains.gpus(backend)
    return None


def with_runtimes(job: Job) -> list[Task]:
    """The tasks, with the libraries that no pin supplies. Those that this machine lacks are fetched."""
    return [replace(task, sides=tuple(_with_runtime(job, side) for side in task.sides)) for task in job.tasks]


def _with_runtime(job: Job, side: RunEnvironment) -> RunEnvironment:
    pinned = [path.name for pin in side.pins for path in pin.libraries()]
    folders = cuda.cudnn_needs(side.cudnn_for, pinned) if side.cudnn_for else []
    folders += toolchains.BACKENDS[job.cell.backend].libraries(side.place)
    return replace(side, runtime=tuple(dict.fromkeys([*side.runtime, *map(str, folders)])))


def _with_driver_gaps(
    job: Job, task: Task, sides: list[TargetResult], gpus: list[Gpu]
) -> tuple[list[TargetResult], bool]:
    """The sides, with how each one's image is too new for the driver, and whether the engine refuses one."""
    if not gpus:
        return sides, False
    gaps = [toolchains.BACKENDS[job.cell.backend].driver_gap(side.place, gpus[0]) for side in task.sides]
    noted = [replace(side, driver_gap=gap.why) for side, gap in zip(sides, gaps, strict=True)]
    return noted, any(gap.is_refused for gap in gaps)


def _checked(
    job: Job,
    task: Task,
    gate: str,
    sides: Sequence[TargetResult],
    gpus: list[Gpu],
    repeats: Sequence[Repeats],
    *,
    is_unsafe: bool,
) -> list[TargetResult]:
    """Run one gate, and add what it showed to each side."""
    with console.step(f"Running {gate} of {task.name} in {job.name}") as step:
        selection = sampling.Selection(job.cases, job.seed, job.sweep, job.workloads.get(task.name, {}))
        runner = targets.of(task.target).runner(task.sides, selection, step, gpus, repeats)
        observer = observing.Checks(task.name, gate, task.sides, sides, runner.traces, runner.results)
        expect = noise.expected(sides)

        def doubts(runs: Sequence[Sequence[Run]]) -> tuple[str, ...]:
            return gates.doubtful(observer.sides_with(runs), job.rules)

        if gate == "smoke":
            runs = sampling.run_smoke(runner, len(sides), job.rules, expect, doubts)
        else:
            runs = sampling.run_perf(runner, len(sides), job.rules, expect, is_unsafe=is_unsafe)
    return observer.sides_with(runs)
