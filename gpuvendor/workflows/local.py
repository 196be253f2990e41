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


def run(project: Project, command: str, scope: Scope, swaps: Sequence[str], *, wheel: bool = False) -> Report:
    if wheel and not any(targets.of(target).makes_wheel for target in project.settings.targets.values()):
        raise BadInput(
            "--wheel: no target uses the built-in suite", "Add one with `suite: [conv, sdpa, indexing]`."
        )
    trial = Trial(Pins(project, swaps), Checkout(project), {})
    question = Question(None, trial, (command, *(f"--with={swap}" for swap in swaps)))
    with ExitStack() as stack:
        plan, jobs, builds = running.prepare(stack, project, question, scope)
        report = running.finish(plan, jobs)
    notes: list[str] = []
    for request, made in ((built.request, built.wheel) for [built] in builds if wheel and built.wheel):
        # Every cell's wheel has one name, so each but the first gets a folder.
        folder = project.root / "dist" / (f"{request.cell_name}-{request.target_name}" if notes else "")
        folder.mkdir(parents=True, exist_ok=True)
        notes.append(f"the wheel of {request.title} is {shutil.copyfile(made, folder / made.name)}")
    return replace(report, notes=(*notes, *report.notes))
