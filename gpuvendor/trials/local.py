"""One trial, at the current pins."""

from collections.abc import Sequence
from contextlib import ExitStack

from msgspec.structs import replace

from gpuvendor.build import suite
from gpuvendor.config.project import Project
from gpuvendor.errors import BadInput
from gpuvendor.trials import judge
from gpuvendor.trials.checkout import Checkout
from gpuvendor.trials.scope import Scope
from gpuvendor.trials.trial import Pins, Trial
from gpuvendor.verdict.model import Report


def run(project: Project, command: str, scope: Scope, swaps: Sequence[str], *, wheel: bool = False) -> Report:
    if wheel and not any(target.suite for target in project.settings.targets.values()):
        raise BadInput(
            "--wheel: no target uses the built-in suite", "Add one with `suite: [conv, sdpa, indexing]`."
        )
    trial = Trial(Pins(project, swaps), Checkout(project), {})
    with ExitStack() as stack:
        prepared = judge.prepare(
            stack, project, [trial], scope, [command, *(f"--with={swap}" for swap in swaps)]
        )
        report = judge.finish(prepared)
    wheels = [(order, built) for order, built in prepared.builds if wheel and built.wheel]
    notes: list[str] = []
    for order, built in wheels:
        # Every cell's wheel has one name, so each but the first gets a folder.
        folder = project.root / "dist" / (f"{order.cell_name}-{order.target_name}" if notes else "")
        notes.append(f"the wheel of {order.title} is {suite.export(built, folder)}")
    return replace(report, notes=(*notes, *report.notes))
