"""From trials to a report. Two trials are judged against each other; one is judged alone."""

import shlex
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from msgspec.structs import replace

from gpuvendor import toolchains
from gpuvendor.build.base import Built, Order
from gpuvendor.checks import job as jobs
from gpuvendor.checks.job import Checked, Job
from gpuvendor.config.project import Project
from gpuvendor.config.settings import GATES, Settings
from gpuvendor.toolchains import Missing
from gpuvendor.trials import building, changes, checkout
from gpuvendor.trials import scope as scopes
from gpuvendor.trials.evidence import Evidence
from gpuvendor.trials.scope import Scope
from gpuvendor.trials.trial import Trial
from gpuvendor.verdict import decide
from gpuvendor.verdict.model import BLOCKING, CellReport, Finding, Report, Status
from gpuvendor.verdict.results import COMMAND
from gpuvendor.worktree import survey


class Prepared(NamedTuple):
    """A run whose builds are done. All but `builds` is plain data."""

    report: Report  # with no verdict yet
    jobs: tuple[Job, ...]
    command: tuple[str, ...]  # what would run it again, without its options
    alone: bool
    builds: tuple[tuple[Order, Built], ...] = ()  # of the last trial


def prepare(
    stack: ExitStack, project: Project, trials: Sequence[Trial], scope: Scope, command: Sequence[str]
) -> Prepared:
    """Build. The builds stay as they are until the stack is closed."""
    settings, old, new = project.settings, trials[0], trials[-1]
    chosen = scopes.choose(settings, scope, new)
    described = tuple(changes.describe(project, old.moved[name], new.moved[name]) for name in new.moved)
    findings = [
        finding for change in described for finding in changes.licence_findings(change, settings.gate)
    ]
    cells = {name: _blank(settings, scope, name, targets) for name, targets in chosen.cells.items()}
    units: list[building.Unit] = []
    for name, cell in cells.items():
        try:
            toolchain = toolchains.find(settings.cells[name]) if any(cell.required.values()) else None
        except Missing as missing:
            findings += _left_out(name, cell.required, "not-run", f"{missing.cause}. {missing.remedy}")
            would_cover = dict.fromkeys(each for moved in chosen.cells[name].values() for each in moved)
            cells[name] = replace(cell, covers=tuple(would_cover))  # so that the toolchain is the one gap
            continue
        idle = {
            target: settings.targets[target].gates for target, gates in cell.required.items() if not gates
        }
        findings += _left_out(name, idle, "not-required", "not asked for")
        busy = (target for target in cell.required if target not in idle)
        units += [building.stage(stack, project, trials, name, toolchain, each) for each in busy if toolchain]
    findings += _unconfigured(scope, settings, list(cells.values()))
    built = building.build(units, building.jobs(scope))
    pending: dict[str, Job] = {}
    for unit, sides in zip(units, built, strict=True):
        order = unit.orders[-1]
        name = order.cell_name
        evidence = Evidence(unit.orders, sides, scope.gates(order.cell, order.target), settings.gate)
        findings += evidence.findings()
        cells[name] = evidence.added_to(cells[name], chosen.cells[name][order.target_name])
        if task := evidence.task:
            job = pending.get(name) or Job(
                name, order.cell, order.toolchain.arch, settings.gate, (), scope.cases
            )
            pending[name] = replace(job, tasks=(*job.tasks, task))
    report = Report(
        verdict="inconclusive",
        changes=described,
        findings=tuple(findings),
        cells=tuple(cells.values()),
        not_covered=chosen.left_out,
        notes=(
            *_edit_notes(project, new, [unit.orders[-1] for unit in units]),
            *_ignored_notes(project, built),
        ),
        partial=bool(scope.targets or scope.cases or new.pins.swapped),
        project=checkout.origin(project, chosen.relevant),
    )
    return Prepared(
        report,
        tuple(pending.values()),
        tuple(command),
        len(trials) == 1,
        tuple((unit.orders[-1], sides[-1]) for unit, sides in zip(units, built, strict=True)),
    )


def _blank(settings: Settings, scope: Scope, name: str, targets: Collection[str]) -> CellReport:
    cell = settings.cells[name]
    waived = {target: scope.waived(cell, settings.targets[target]) for target in targets}
    return CellReport(
        name,
        cell.backend,
        required={target: scope.gates(cell, settings.targets[target]) for target in targets},
        waived={target: gates for target, gates in waived.items() if gates},
    )


def _left_out(cell: str, gates: Mapping[str, Sequence[str]], status: Status, why: str) -> list[Finding]:
    return [Finding(cell, target, gate, "", status, why) for target in gates for gate in gates[target]]


def _unconfigured(scope: Scope, settings: Settings, cells: list[CellReport]) -> list[Finding]:
    """To require a gate that no target has is to ask for evidence that cannot come."""
    offered = {gate for cell in cells for gates in cell.required.values() for gate in gates}
    if not scope.require or scope.require in offered or not any(cell.required for cell in cells):
        return []
    limits = (settings.cells[cell.name].require or GATES[-1] for cell in cells)
    if scope.cells and all(GATES.index(limit) < GATES.index(scope.require) for limit in limits):
        return []  # the named cells are meant to stop earlier
    why = f"no target that ran has a {scope.require} gate; add one to gpuvendor.yaml"
    return [Finding("", "", scope.require, "", "not-run", why)]


def _edit_notes(project: Project, trial: Trial, orders: list[Order]) -> tuple[str, ...]:
    used = {
        name: material
        for order in orders
        for name, material in order.used.items()
        if name not in trial.pins.swapped
    }
    notes = []
    for name, material in used.items():
        dependency = project.dependencies[name]
        path = dependency.manifest.path if material.dependency.pin == dependency.pin else None
        if path and survey.edits(project, dependency, [material.tree.files], deletions=False):
            notes.append(f"{path} differs from its pin, which was used; to use it, give --with {name}={path}")
    return tuple(notes)


def _ignored_notes(project: Project, built: list[list[Built]]) -> list[str]:
    errors = " ".join(sides[-1].result.detail for sides in built if not any(each.side for each in sides))
    return [
        f"git ignores {name}, so no trial has it; add it to git, or have the build make it"
        for name in checkout.ignored_in(project, errors)
    ]


def run_job(job: Job) -> Checked:
    if not job.cell.slurm:
        return jobs.run(job)
    from gpuvendor.remote import slurm

    return slurm.run(job)


def finish(prepared: Prepared) -> Report:
    """Run the checks, one cell at a time so that none disturbs another's timing, and give the verdict."""
    checked = {job.name: run_job(job) for job in prepared.jobs}
    return conclude(prepared, checked)


def conclude(prepared: Prepared, checked: dict[str, Checked]) -> Report:
    report = prepared.report
    findings = [*report.findings, *(finding for each in checked.values() for finding in each.findings)]
    cells = [
        replace(cell, gpu=each.gpu, driver=each.driver, notes=each.notes)
        if (each := checked.get(cell.name))
        else cell
        for cell in report.cells
    ]
    findings = [replace(finding, reproduce=_reproduce(prepared, finding)) for finding in findings]
    return decide.conclude(
        replace(report, findings=tuple(findings), cells=tuple(cells)), alone=prepared.alone
    )


def _reproduce(prepared: Prepared, finding: Finding) -> str:
    if finding.status not in (*BLOCKING, "undecided", "known", "flaky") or not finding.cell:
        return ""
    argv = ["gpuvendor", *prepared.command, "--cell", finding.cell, "--target", finding.target]
    if finding.gate in ("smoke", "perf") and finding.case != COMMAND:
        argv.append(f"--case={finding.case}")
    if not prepared.alone:
        argv += ["--require", "build" if finding.gate == "static" else finding.gate]
    return shlex.join(argv)
