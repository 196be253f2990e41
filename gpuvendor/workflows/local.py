"""One trial, at the current pins."""

import shutil
from collections.abc import Sequence
from contextlib import ExitStack

from msgspec.structs import replace

from gpuvendor import targets
from gpuvendor.config.project import Project
from gpuvendor.errors import BadInput
from gpuvendor.trials import running
from gpuvendor.trials.checkout import Checkout
from gpuvendor.trials.scope import Scope
from gpuvendor.trials.trial import Pins, Question, Trial
from gpuvendor.verdict.model import Report
from gpuvendor.workflows import judging


def run(project: Project, command: str, scope: Scope, swaps: Sequence[str], *, wheel: bool = False) -> Report:
    if wheel and not any(targets.of(target).makes_wheel for target in project.settings.targets.values()):
        raise BadInput(
            "--wheel: no target uses the built-in suite", "Add one with `suite: [conv, sdpa, indexing]`."
        )
    trial = Trial(Pins(project, swaps), Checkout(project), {})
    question = Question(None, trial, (command, *(f"--with={swap}" for swap in swaps)))
    with ExitStack() as stack:
        plan, jobs, builds = running.prepare(stack, project, question, scope)
        report = judging.finish(plan, jobs)
    notes: list[str] = []
    for [build] in builds:
        if not wheel or not build.wheel:
            continue
        request = build.request
        folder = project.root / "dist"
        if notes:  # all cells' wheels have the same name, so each after the first gets a folder
            folder /= f"{request.cell_name}-{request.target_name}"
        folder.mkdir(parents=True, exist_ok=True)
        copy = shutil.copyfile(build.wheel, folder / build.wheel.name)
        notes.append(f"the wheel of {request.title} is {copy}")
    return replace(report, notes=(*notes, *report.notes))
