"""Running a cell's checks on this machine."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path

from msgspec.structs import replace

from gpuvendor import targets, toolchains
from gpuvendor.checks import sampling
from gpuvendor.environments.run import Left, RunEnvironment
from gpuvendor.executors.job import Job, Setting, Task, Trials
from gpuvendor.provenance import compilers, sharing, strays, use
from gpuvendor.system import cache, console, files, tracing
from gpuvendor.toolchains import Gpu, Missing, cuda
from gpuvendor.verdict import gates, perf, smoke
from gpuvendor.verdict.results import CheckResult, Run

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
    gpus = toolchains.gpus(job.cell.backend)
    nvidia = gpus[0] if job.cell.backend == "cuda" else None
    if nvidia:
        from gpuvendor.toolchains import cuda_watch  # NVML's binding is slow to import
    results, is_unsafe = [dict(trial.targets) for trial in job.built], False
    with setting, exclusive(gpus):
        notes = cuda_watch.busy(nvidia, "before the checks began") if nvidia else []
        for task in with_runtimes(job):
            for gate in task.gates:
                watched = nvidia if gate == "perf" else None
                with cuda_watch.throttling(watched, task.name, notes) if watched else nullcontext():
                    checks = _gate(job, task, gate, gpus, is_unsafe)
                for side, check in zip(results, checks, strict=True):
                    side[task.name] = replace(side[task.name], checks=side[task.name].checks | {gate: check})
                is_unsafe = is_unsafe or gates.blocks(gate, [side[task.name] for side in results], job.rules)
        notes += cuda_watch.busy(nvidia, "after the checks ended") if nvidia else []
    gpu = f"{gpus[0].name} ({gpus[0].arch})" if gpus else ""
    driver = cuda_watch.driver(nvidia) if nvidia else gpus[0].driver if gpus else ""
    return tuple(
        replace(trial, targets=side, gpu=gpu, driver=driver, notes=tuple(dict.fromkeys(notes)))
        for trial, side in zip(job.built, results, strict=True)
    )


def with_runtimes(job: Job) -> list[Task]:
    """The tasks, with the libraries that no pin supplies. Those that this machine lacks are fetched."""
    return [replace(task, sides=tuple(_with_runtime(job, side) for side in task.sides)) for task in job.tasks]


def _with_runtime(job: Job, side: RunEnvironment) -> RunEnvironment:
    pinned = [path.name for each in side.pins for path in each.libraries()]
    folders = cuda.cudnn_needs(side.cudnn_for, pinned) if side.cudnn_for else []
    folders += toolchains.BACKENDS[job.cell.backend].libraries(side.place)
    return replace(side, runtime=tuple(dict.fromkeys([*side.runtime, *map(str, folders)])))


def _gate(job: Job, task: Task, gate: str, gpus: list[Gpu], is_unsafe: bool) -> list[CheckResult]:
    """Runs are repeated in search of a rare fault until these very builds have once come through clean."""
    keys = [side.key for side in task.sides]
    steady = cache.note("steady", keys, task.target, gate, job.cases, job.rules, [gpu.uuid for gpu in gpus])
    rules = replace(job.rules, repeat_seconds=0) if not all(keys) or cache.load(steady, bool) else job.rules
    with console.step(f"Running {gate} of {task.name} in {job.name}") as step:
        selection = sampling.Selection(job.cases, job.seed, job.sweep, job.workloads.get(task.name, {}))
        runner = targets.of(task.target).runner(task.sides, selection, step, gpus)
        if gate == "smoke":
            sides = sampling.run_smoke(runner, len(task.sides), rules)
        else:
            sides = sampling.run_perf(runner, len(task.sides), rules, is_unsafe)
    if all(keys):
        is_repeated = len(sides[-1]) >= (smoke.STEADY if gate == "smoke" else perf.THOROUGH)
        cache.store(steady, gates.is_steady(gate, sides, rules) and (is_repeated or not rules.repeat_seconds))
    traces = list(map(tracing.whole, runner.traces))
    made = (sharing.left_by(*each) for each in zip(traces, task.sides, strict=True))
    left = sharing.noted(task.name, task.sides[-1], set[Left]().union(*made, *(s.left for s in task.sides)))
    given = zip(task.sides, reversed(task.sides), sides, traces, strict=True)
    return [_checked(*each, left if len(sides) > 1 else set()) for each in given]


def _checked(
    side: RunEnvironment, other: RunEnvironment, runs: list[Run], trace: tracing.Trace, left: set[Left]
) -> CheckResult:
    seen = use.readers(trace.processes)
    uses = use.of(seen, side, other.pins, is_build=False)
    issues = [f"{cause} {name}" for name, cause in use.edited(side.pins)]
    issues += [
        f"the trial changed {each.altered[0]} of {name}" for name, each in uses.items() if each.altered
    ]
    is_idle = not trace.blind and not any(each.read for each in uses.values()) and strays.is_idle(seen, side)
    shared, warnings = sharing.in_check(trace, side, left)
    issues += [*strays.loaded(seen, side), *strays.from_working_tree(seen, side)]
    issues += [*shared, *strays.ran(trace, side, is_idle=is_idle)]
    warnings += ["it ran nothing that the build made of a pin, and read no pin"] * (is_idle and not issues)
    lacking, read = tuple(strays.lacking(trace, side)), use.in_copy(seen, side)
    settings = tuple(sorted(compilers.used(trace.processes, side.words)))
    observed = tuple(runs), tuple(issues), lacking, tuple(warnings)
    return CheckResult(*observed, uses=uses, read=read, blind=trace.blind, settings=settings)
