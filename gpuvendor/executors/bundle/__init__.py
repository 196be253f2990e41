"""Running a cell's checks from a bundle, on another machine than the one that built it."""

from pathlib import Path

from msgspec.structs import replace

from gpuvendor import executors, targets
from gpuvendor.executors.bundle import archive, private
from gpuvendor.executors.bundle.unpacking import Unpacked
from gpuvendor.executors.job import Job, Setting, Trials
from gpuvendor.system import cache, console
from gpuvendor.toolchains import Missing
from gpuvendor.verdict.results import TargetResult

_MISFITS = {
    "platform": "the bundle is for {there}, and this is {here}. Pack it on such a machine.",
    "suite": "the bundle has another built-in suite. Install the same gpuvendor on both machines.",
    "python": "the bundle's wheels are installed for {there}, and this is {here}. "
    "Run gpuvendor with the same Python on both machines.",
}


class Bundle:
    """An executor that lays a bundle's files out, and hands each job to the one that its cell asks for."""

    unpacked: Unpacked | None = None

    def __init__(self, path: Path) -> None:
        with console.step(f"Unpacking {path}"):
            self.path, (self.contents, self.blobs) = path, archive.read(path)
        self.jobs = [self._arrived(job) for job in self.contents.jobs]
        if (plan := self.contents.plan) and (notes := private.notes(self.contents)):
            report = replace(plan.report, notes=(*plan.report.notes, *notes))
            self.contents = replace(self.contents, plan=replace(plan, report=report))

    def _arrived(self, job: Job) -> Job:
        """Put the builds' logs in this machine's cache, and record the folders that they were built in."""
        with_copy = {task.name for task in job.tasks if task.sides[0].original}

        def arrived(name: str, target: TargetResult) -> TargetResult:
            result = target.build.result
            result = replace(result, log=cache.keep_log(result.output) if result.log else "")
            folders = tuple(self.contents.folders) if name in with_copy else ()
            return replace(target, build=replace(target.build, result=result), built_in=folders)

        built = (
            replace(trial, targets={name: arrived(name, target) for name, target in trial.targets.items()})
            for trial in job.built
        )
        return replace(job, built=tuple(built))

    def obstacle(self, job: Job) -> str:
        needs = {"platform", *(need for task in job.tasks for need in targets.of(task.target).machine)}
        needs |= {"python" for task in job.tasks for side in task.sides if side.place.needs_tools_python}
        for need in sorted(needs):
            there, here = getattr(self.contents.machine, need), getattr(archive.Machine.here(), need)
            if there != here:
                return _MISFITS[need].format(there=there, here=here)
        return private.missing_secret(self.contents, job) or executors.for_cell(job.cell).obstacle(job)

    def run(self, job: Job, setting: Setting) -> Trials:
        try:
            self.unpacked = self.unpacked or Unpacked(str(self.path), self.contents, self.blobs)
            job = self.unpacked.job(job)
        except Missing as missing:
            return job.not_run(f"{missing.cause}. {missing.remedy}")
        with setting:
            return executors.for_cell(job.cell).run(job, self.unpacked.aliases)
