"""From a bundle to its report."""

from collections.abc import Collection
from pathlib import Path

from msgspec.structs import replace

from gpuvendor.checks import job as jobs
from gpuvendor.checks.job import Checked, Job
from gpuvendor.remote import bundle
from gpuvendor.remote.bundle import Contents, Machine
from gpuvendor.remote.unpacking import Unpacked
from gpuvendor.system import cache, console
from gpuvendor.toolchains import Missing
from gpuvendor.trials import judge
from gpuvendor.verdict.model import Finding, Report


def run(path: Path) -> Report:
    with console.step(f"Unpacking {path}"):
        contents, blobs = bundle.read(path)
    if contents.command is None:
        return contents.report
    logs = {there: cache.keep_log(text) for there, text in contents.logs.items()}
    findings = tuple(replace(each, log=logs.get(each.log, "")) for each in contents.report.findings)
    prepared = judge.Prepared(
        replace(contents.report, findings=findings), contents.jobs, contents.command, False
    )
    checked: dict[str, Checked] = {}
    unpacked: Unpacked | None = None
    for job in contents.jobs:
        try:
            _check_fit(contents, job)
            unpacked = unpacked or Unpacked(str(path), contents, blobs)
        except Missing as missing:
            checked[job.name] = jobs.not_run(job, f"{missing.cause}. {missing.remedy}")
        else:
            checked[job.name] = _with_doubts(job, _run(job, unpacked), contents.folders)
    return judge.conclude(prepared, checked)


def _check_fit(contents: Contents, job: Job) -> None:
    there, here = contents.machine, Machine.here()
    targets = [task.target for task in job.tasks]
    if there.platform != here.platform:
        raise Missing(
            f"the bundle is for {there.platform}, and this is {here.platform}", "Pack it on such a machine."
        )
    if there.suite != here.suite and any(target.suite for target in targets):
        raise Missing(
            "the bundle was packed with another built-in suite",
            "Install the same gpuvendor on both machines.",
        )
    if there.python != here.python and any(target.build and target.build.wheel for target in targets):
        raise Missing(
            f"the bundle's wheels are installed for {there.python}, and this is {here.python}",
            "Run gpuvendor with the same Python on both machines.",
        )
    if not job.cell.slurm:
        jobs.usable_gpus(job)


def _run(job: Job, unpacked: Unpacked) -> Checked:
    if job.cell.slurm:
        from gpuvendor.remote import slurm

        return slurm.run(unpacked.job(job), unpacked.aliases)
    with unpacked.aliases.made():
        return judge.run_job(unpacked.job(job))


def _with_doubts(job: Job, checked: Checked, folders: Collection[str]) -> Checked:
    """A case that the move broke fails on both sides, where it would pass for known and hide a regression."""

    def doubted(finding: Finding) -> Finding:
        if finding.status != "known":
            return finding
        said = finding.detail + (Path(finding.log).read_text(encoding="utf-8") if finding.log else "")
        signs = (*folders, "error while loading shared libraries", "Unable to find executable")
        if sign := next((sign for sign in signs if sign in said), None):
            detail = f"it fails on both sides, and may need a file of the machine that built it ({sign})"
            return replace(finding, status="undecided", detail=f"{detail}\n{finding.detail}")
        return finding

    findings = tuple(map(doubted, checked.findings))
    own = {task.name for task in job.tasks if not task.target.suite}
    known = any(finding.status == "known" and finding.target in own for finding in findings)
    note = "it ran from a bundle: check that the known failures also fail where it was built"
    return checked._replace(findings=findings, notes=(*checked.notes, *[note] * known))
