"""From trials to a report. Two trials are judged against each other; one is judged alone."""

import shlex
from collections.abc import Sequence
from contextlib import ExitStack
from typing import NamedTuple

from msgspec.structs import replace

from gpuvendor import toolchains
from gpuvendor.build.base import Built, Order
from gpuvendor.checks import job as jobs
from gpuvendor.checks.job import Checked, Job
from gpuvendor.config.project import Project
from gpuvendor.config.settings import GATES
from gpuvendor.toolchains import Missing
from gpuvendor.trials import building, changes, checkout
from gpuvendor.trials import scope as scopes
from gpuvendor.trials.evidence import Evidence
from gpuvendor.trials.scope import Scope
from gpuvendor.trials.trial import Trial
from gpuvendor.vendor import survey
from gpuvendor.verdict import decide
from gpuvendor.verdict.model import BLOCKING, CellReport, Finding, Report
from gpuvendor.verdict.results import COMMAND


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
    cells, units = {}, []
    for name, targets in chosen.cells.items():
        cell = settings.cells[name]
        required = {target: scope.gates(cell, settings.targets[target]) for target in targets}
        covers = dict.fromkeys(moved for target in targets if required[target] for moved in targets[target])
        waived = {target: scope.waived(cell, settings.targets[target]) for target in targets}
        cells[name] = CellReport(
            name,
            cell.backend,
            dict(required),
            tuple(covers),
            waived={target: gates for target, gates in waived.items() if gates},
        )
        try:
            toolchain = toolchains.find(cell) if any(required.values()) else None
        except Missing as missing:
            why = f"{missing.cause}. {missing.remedy}"
            findings += [
                Finding(name, target, gate, "", "not-run", why)
                for target in targets
                for gate in required[target]
            ]
            continue
        for target in targets:
            if toolchain and required[target]:
                units.append(building.stage(stack, project, trials, name, toolchain, target))
            else:
                findings += [
                    Finding(name, target, gate, "", "not-required", "not asked for")
                    for gate in settings.targets[target].gates
                ]
    findings += _unconfigured(scope, project, list(cells.values()))
    built = building.build(units, building.jobs(scope))
    pending: dict[str, Job] = {}
    for unit, sides in zip(units, built, strict=True):
        order = unit.orders[-1]
        evidence = Evidence(unit.orders, sides, scope.gates(order.cell, order.target), settings.gate)
        findings += evidence.findings()
        cells[order.cell_name] = evidence.added_to(cells[order.cell_name])
        if task := evidence.task:
            job = pending.get(order.cell_name) or Job(
                order.cell_name, order.cell, order.toolchain.arch, settings.gate, (), scope.cases
            )
            pending[order.cell_name] = replace(job, tasks=(*job.tasks, task))
    report = Report(
        verdict="inconclusive",
        changes=described,
        findings=tuple(findings),
        cells=tuple(cells.values()),
        not_covered=chosen.left_out,
        notes=_edit_notes(project, new, [unit.orders[-1] for unit in units]),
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


def _unconfigured(scope: Scope, project: Project, cells: list[CellReport]) -> list[Finding]:
    """To require a gate that no target has is to ask for evidence that cannot come."""
    offered = {gate for cell in cells for gates in cell.required.values() for gate in gates}
    capped = all(
        GATES.index(project.settings.cells[cell.name].require or "perf")
        < GATES.index(scope.require or "build")
        for cell in cells
    )
    if (
        not scope.require
        or scope.require in offered
        or not any(cell.required for cell in cells)
        or (capped and scope.cells)
    ):
        return []
    return [
        Finding(
            "",
            "",
            scope.require,
            "",
            "not-run",
            f"no target that ran has a {scope.require} gate; add one to gpuvendor.yaml",
        )
    ]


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
