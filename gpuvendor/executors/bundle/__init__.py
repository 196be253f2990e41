"""Running a cell's checks from a bundle, on another machine than the one that built it."""

from pathlib import Path

from msgspec.structs import replace

from gpuvendor import executors, targets
from gpuvendor.executors.bundle import archive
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
    """It lays the files out, and leaves the running to the executor that the cell asks for."""

    unpacked: Unpacked | None = None

    def __init__(self, path: Path) -> None:
        with console.step(f"Unpacking {path}"):
            self.path, (self.contents, self.blobs) = path, archive.read(path)
        self.jobs = [self._arrived(job) for job in self.contents.jobs]

    def _arrived(self, job: Job) -> Job:
        own = {task.name for task in job.tasks if task.sides[0].original}

        def arrived(name: str, target: TargetResult) -> TargetResult:
            result = target.build.result
            result = replace(result, log=cache.keep_log(result.output) if result.log else "")
            folders = tuple(self.contents.folders) * (name in own)
            return replace(target, build=replace(target.build, result=result), built_in=folders)

        built = (
            replace(trial, targets={name: arrived(name, each) for name, each in trial.targets.items()})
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
        return executors.for_cell(job.cell).obstacle(job)

    def run(self, job: Job, setting: Setting) -> Trials:
        try:
            self.unpacked = self.unpacked or Unpacked(str(self.path), self.contents, self.blobs)
            job = self.unpacked.job(job)
        except Missing as missing:
            return job.not_run(f"{missing.cause}. {missing.remedy}")
        with setting:
            return executors.for_cell(job.cell).run(job, self.unpacked.aliases)
