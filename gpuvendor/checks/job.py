"""One cell's smoke and perf gates, on the machine that has the GPU. It needs no project and no compiler."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from gpuvendor import toolchains
from gpuvendor.checks import loaded, perf, smoke
from gpuvendor.checks.commands import Commands
from gpuvendor.checks.side import Side
from gpuvendor.checks.suite import Suite
from gpuvendor.config.settings import Cell, Gate, GateName, Target
from gpuvendor.system import console, files
from gpuvendor.toolchains import Gpu, Missing, cuda, cuda_watch, rocm
from gpuvendor.verdict.model import BLOCKING, OPEN, Finding
from gpuvendor.verdict.results import COMMAND

# Not the user's TMPDIR or cache: every run on the machine must find the same lock.
_MACHINE = Path("/dev/shm") if Path("/dev/shm").is_dir() else Path(tempfile.gettempdir())


class Task(Struct, frozen=True):
    name: str
    target: Target
    gates: tuple[GateName, ...]
    sides: tuple[Side, ...]  # old and new, or one alone


class Job(Struct, frozen=True):
    name: str
    cell: Cell
    arch: tuple[str, ...]
    gate: Gate
    tasks: tuple[Task, ...]
    cases: tuple[str, ...] = ()


class Checked(NamedTuple):
    findings: tuple[Finding, ...]
    gpu: str = ""
    driver: str = ""
    notes: tuple[str, ...] = ()


def not_run(job: Job, why: str) -> Checked:
    return Checked(
        tuple(
            Finding(job.name, task.name, gate, "", "not-run", why)
            for task in job.tasks
            for gate in task.gates
        )
    )


def usable_gpus(job: Job) -> list[Gpu]:
    """Raises Missing if this machine cannot run what the cell built."""
    gpus = toolchains.gpus(job.cell.backend)
    if gpus and not any(toolchains.BACKENDS[job.cell.backend].can_run(gpus[0], arch) for arch in job.arch):
        raise Missing(
            f"no GPU for {' or '.join(job.arch)}: this one is {gpus[0].name} ({gpus[0].arch})",
            f"Add {gpus[0].arch} to the cell's `arch`.",
        )
    return gpus


@contextmanager
def exclusive(gpus: list[Gpu]) -> Iterator[None]:
    """All of them, since a project's command may use any that it sees."""
    with ExitStack() as stack:
        for gpu in sorted(gpus, key=lambda gpu: gpu.uuid):
            stack.enter_context(files.locked(_MACHINE / f"gpuvendor-{gpu.uuid}.lock", gpu.name))
        yield


def run(job: Job) -> Checked:
    try:
        gpus = usable_gpus(job)
    except Missing as missing:
        return not_run(job, f"{missing.cause}. {missing.remedy}")
    nvidia = gpus[0] if job.cell.backend == "cuda" else None
    findings: list[Finding] = []
    with exclusive(gpus):
        notes = cuda_watch.busy(nvidia, "before the checks began") if nvidia else []
        for task in job.tasks:
            task = replace(task, sides=tuple(_with_runtime(job, side) for side in task.sides))
            for gate in task.gates:
                is_unsafe = any(finding.status in BLOCKING for finding in findings)
                watched = nvidia if gate == "perf" else None
                with cuda_watch.throttling(watched, task.name, notes) if watched else nullcontext():
                    findings += _gate(job, task, gate, gpus, is_unsafe)
        notes += cuda_watch.busy(nvidia, "after the checks ended") if nvidia else []
    name = f"{gpus[0].name} ({gpus[0].arch})" if gpus else ""
    driver = cuda_watch.driver(nvidia) if nvidia else gpus[0].driver if gpus else ""
    return Checked(tuple(findings), name, driver, tuple(dict.fromkeys(notes)))


def _with_runtime(job: Job, side: Side) -> Side:
    pinned = [path.name for each in side.watched for path in each.libraries()]
    folders = cuda.cudnn_needs(side.cudnn_for, pinned) if side.cudnn_for else []
    folders += rocm.libraries() if job.cell.backend == "rocm" else []
    return replace(side, runtime=tuple(dict.fromkeys([*side.runtime, *map(str, folders)])))


def _gate(job: Job, task: Task, gate: GateName, gpus: list[Gpu], is_unsafe: bool) -> Iterator[Finding]:
    with console.step(f"Running {gate} of {task.name} in {job.name}") as step:
        given = task.target, task.sides, job.cases, step
        runner = Suite(*given, gpus[0].memory) if task.target.suite else Commands(*given)
        if gate == "smoke":
            judged = list(smoke.check(runner.smoke))
        elif len(task.sides) == 1:
            judged = list(perf.measure(runner.sample))
        else:
            judged = perf.compare(runner.sample, job.gate, is_unsafe=is_unsafe)
    doubts = [f"{cause} {name}" for side in task.sides for name, cause in side.edited()]
    for side, traces in zip(task.sides, runner.traces, strict=True):
        doubts += loaded.impostors(side, traces)
    for doubt in dict.fromkeys(doubts):
        yield Finding(job.name, task.name, gate, "", "not-run", f"the pin was not what ran: {doubt}")
    for case, status, detail, log, measure in judged:
        is_crash = (case, status) == (COMMAND, "regressed")  # it stands for every case that it cut off
        if status in (*BLOCKING, *OPEN) and not is_crash and (excuse := job.gate.excuse(case)):
            status, detail = "ignored", f"{excuse} ({detail})"
        yield Finding(job.name, task.name, gate, case, status, detail, log=log, measure=measure)
