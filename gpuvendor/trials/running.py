"""From a question to its report: plan, build, check, and hand the results to `verdict`."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, nullcontext
from typing import NamedTuple

from msgspec.structs import replace

from gpuvendor import executors, toolchains
from gpuvendor.analysis import licence_terms, messages
from gpuvendor.config import values
from gpuvendor.config.project import Project
from gpuvendor.config.settings import GATES, Gate, Settings
from gpuvendor.executors.job import Executor, Job, Task
from gpuvendor.targets.base import Build
from gpuvendor.trials import building, changes, checkout, reach
from gpuvendor.trials import scope as scopes
from gpuvendor.trials.scope import Scope
from gpuvendor.trials.trial import Question, Trial
from gpuvendor.verdict import builds, judge
from gpuvendor.verdict.model import THROUGHPUTS, CellReport, Metric, Report
from gpuvendor.verdict.plan import Obstacle, Plan, Rules
from gpuvendor.verdict.results import TrialResult
from gpuvendor.worktree import survey


class Prepared(NamedTuple):
    """A run whose builds are done."""

    plan: Plan
    jobs: Sequence[Job]
    builds: Sequence[Sequence[Build]]  # of each target in each cell, one for each trial


def rules(gate: Gate) -> Rules:
    allowed: dict[Metric, str] = dict.fromkeys(("time", *THROUGHPUTS), gate.slowdown)
    allowed |= {"workspace": gate.memory, "host": gate.host_slowdown, "plan": gate.host_slowdown}
    limits = {metric: 1 + values.fraction(percent) for metric, percent in allowed.items()}
    return Rules(
        limits, values.seconds(gate.time_budget), values.seconds(gate.repeat_budget), gate.ignore, gate.block
    )


def prepare(stack: ExitStack, project: Project, question: Question, scope: Scope) -> Prepared:
    """Build. The builds stay as they are until the stack is closed."""
    trials, new = question.trials, question.new
    settings, reached = reach.widened(project.settings, new)
    origin, uncommitted = checkout.origin(project), (*new.checkout.edited, *new.checkout.untracked)
    chosen, rule = scopes.choose(settings, scope, new), rules(settings.gate)
    described = tuple(changes.describe(project, trials[0].moved[name], new.moved[name]) for name in new.moved)
    cells = [_cell(settings, scope, name, targets) for name, targets in chosen.cells.items()]
    workloads = _workloads(project)
    jobs: dict[str, Job] = {}
    staged = []
    for cell in cells:
        job = Job(
            cell.name, settings.cells[cell.name], rule, (TrialResult(),) * len(trials), cases=scope.cases
        )
        job = jobs[cell.name] = replace(job, seed=scope.seed, sweep=scope.sweep, workloads=workloads)
        for target in (target for target, gates in cell.required.items() if gates):
            try:
                staged.append(building.stage(stack, settings, trials, cell.name, target))
            except toolchains.Missing as missing:
                jobs[cell.name] = replace(job, built=job.not_run(f"{missing.cause}. {missing.remedy}"))
    built = building.build(staged, building.jobs(scope))
    differ = trials[0].checkout is not new.checkout
    edited = tuple(name.rpartition("/")[2] for name in trials[0].checkout.edited if differ)
    for sides in built:
        name = sides[0].request.cell_name
        jobs[name] = _with_build(jobs[name], sides, scope, edited)
    report = Report(
        verdict="inconclusive",
        changes=described,
        cells=tuple(cells),
        not_covered=chosen.left_out,
        notes=(*question.notes, *reached, *_edit_notes(project, new, built), *_ignored_notes(project, built)),
        partial=bool(scope.targets or scope.cases or new.pins.swapped),
        project=replace(origin, cells=chosen.relevant, untracked=new.checkout.untracked),
    )
    pairs = {name: (trials[0].moved[name].tree, each.tree) for name, each in new.moved.items()}
    said = {name: messages.added(*pair) for name, pair in pairs.items()}
    terms = {name: licence_terms.changed(*pair) for name, pair in pairs.items()}
    obstacles = (*question.obstacles, *_unconfigured(scope, settings, cells))
    gates = {name: tuple(map(str, target.gates)) for name, target in settings.targets.items()}
    plan = Plan(
        report,
        rule,
        gates,
        chosen.cells,
        obstacles,
        question.command,
        uncommitted,
        len(trials) == 1,
        said,
        terms,
    )
    return Prepared(replace(plan, settings=dict(new.settings)), list(jobs.values()), built)


def _cell(settings: Settings, scope: Scope, name: str, targets: Iterable[str]) -> CellReport:
    cell = settings.cells[name]
    waived = {target: scope.waived(cell, settings.targets[target]) for target in targets}
    return CellReport(
        name,
        cell.backend,
        required={target: scope.gates(cell, settings.targets[target]) for target in waived},
        waived={target: gates for target, gates in waived.items() if gates},
    )


def _workloads(project: Project) -> dict[str, dict[str, int]]:
    if not (targets := {name: each for name, each in project.settings.targets.items() if each.cases}):
        return {}
    from gpuvendor.checks import workload  # which imports NumPy

    return {name: workload.load(project.root, each.cases, each.suite) for name, each in targets.items()}


def _with_build(job: Job, sides: Sequence[Build], scope: Scope, edited: tuple[str, ...]) -> Job:
    request, results = sides[-1].request, building.results(sides, edited)
    name, toolchain, required = request.target_name, request.toolchain, scope.gates(job.cell, request.target)
    gates = tuple(gate for gate in required if gate != "build")
    task = Task(name, request.target, gates, tuple(each.environment for each in sides if each.environment))
    built = tuple(
        replace(trial, targets=trial.targets | {name: result}, toolchain=side.request.toolchain.versions)
        for trial, result, side in zip(job.built, results, sides, strict=True)
    )
    is_due = bool(gates) and builds.Builds(results, required).is_sound
    return replace(job, built=built, arch=toolchain.arch or job.arch, tasks=(*job.tasks, *[task] * is_due))


def _unconfigured(scope: Scope, settings: Settings, cells: list[CellReport]) -> list[Obstacle]:
    """To require a gate that no target has is to ask for evidence that cannot come."""
    offered = {gate for cell in cells for gates in cell.required.values() for gate in gates}
    if not scope.require or scope.require in offered or not any(cell.required for cell in cells):
        return []
    limits = (settings.cells[cell.name].require or GATES[-1] for cell in cells)
    if scope.cells and all(GATES.index(limit) < GATES.index(scope.require) for limit in limits):
        return []  # the named cells are meant to stop earlier
    why = f"no target that ran has a {scope.require} gate; add one to gpuvendor.yaml"
    return [Obstacle("", why, scope.require)]


def _edit_notes(project: Project, trial: Trial, built: Sequence[Sequence[Build]]) -> Iterator[str]:
    used = {name: material for sides in built for name, material in sides[-1].request.used.items()}
    for name, material in used.items():
        dependency = project.dependencies[name]
        is_pinned = material.dependency.pin == dependency.pin and name not in trial.pins.swapped
        path = dependency.manifest.path if is_pinned else None
        if path and survey.edits(project, dependency, [material.tree.files], deletions=False):
            yield f"{path} differs from its pin, which was used; to use it, give --with {name}={path}"


def _ignored_notes(project: Project, built: Sequence[Sequence[Build]]) -> Iterator[str]:
    broken = (sides[-1] for sides in built if not any(each.environment for each in sides))
    for name in checkout.ignored_in(project, " ".join(each.result.result.detail for each in broken)):
        yield f"git ignores {name}, so no trial has it; name it under `include_ignored` in gpuvendor.yaml"


def finish(plan: Plan, jobs: Sequence[Job], executor: Executor | None = None) -> Report:
    """Run the checks, one cell at a time so that none disturbs another's timing, and get the verdict."""
    results = {job.name: job.built for job in jobs}
    for job in (job for job in jobs if job.tasks):
        chosen = executor or executors.for_cell(job.cell)
        why = chosen.obstacle(job)
        results[job.name] = job.not_run(why) if why else chosen.run(job, nullcontext())
    return judge.judge(plan, results)
