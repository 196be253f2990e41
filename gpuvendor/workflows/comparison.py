"""Judging a move of some dependencies, in the working tree. Every command that compares goes through here."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack

from gpuvendor import sources
from gpuvendor.config.manifest import Pin
from gpuvendor.config.project import Project
from gpuvendor.errors import BadInput
from gpuvendor.trials import changes, checkout, running, trial
from gpuvendor.trials.checkout import Checkout
from gpuvendor.trials.scope import Scope
from gpuvendor.trials.trial import Pins, Question, Trial
from gpuvendor.verdict import decide
from gpuvendor.verdict.model import Change, Report
from gpuvendor.verdict.plan import Obstacle
from gpuvendor.worktree import materials, patches
from gpuvendor.worktree.materials import Material


def answer(project: Project, question: Question | Report, scope: Scope) -> Report:
    if isinstance(question, Report):
        return question
    with ExitStack() as stack:
        prepared = running.prepare(stack, project, question, scope)
        return running.finish(prepared.plan, prepared.jobs)


def unanswerable(project: Project, moves: Mapping[str, tuple[Pin, Pin]], case: str, why: str) -> Report:
    described = tuple(
        Change(name, changes.state(old), changes.state(new)) for name, (old, new) in moves.items()
    )
    report = Report(verdict="inconclusive", changes=described, project=checkout.origin(project))
    return decide.blocked(report, [Obstacle(case, why)])


class Comparison:
    def __init__(self, project: Project, swaps: Sequence[str] = ()) -> None:
        self.project, self.swaps = project, swaps
        self.pins, self.checkout = Pins(project, swaps), Checkout(project)

    def material(self, name: str, pin: Pin) -> Material:
        dependency = self.project.dependency(name)
        if name in self.pins.swapped:
            raise BadInput(
                f"--with swaps {name}, which is the dependency to judge", "Use it with `gpuvendor test`."
            )
        if not pin.commit and not pin.local_digest and pin != dependency.pin:
            pin = sources.upstream(self.project, dependency).resolve(pin.label)
        return materials.prepare(self.project, dependency.changed(pin=pin))

    def question(self, moves: Mapping[str, tuple[Pin, Pin]]) -> Question | Report:
        """A report at once, if a patch conflicts."""
        try:
            old, new = (
                {name: self.material(name, pins[side]) for name, pins in moves.items()} for side in (0, 1)
            )
        except patches.Conflict as conflict:
            return unanswerable(self.project, moves, "patches", f"{conflict.cause}. {conflict.remedy}")
        (name, (before, after)), *more = moves.items()
        command = ["compare", name, _ref(before), _ref(after)]
        if more:
            refs = (f"--to={name}={_ref(pins[1])}" for name, pins in moves.items())
            command = ["bump", *moves, *refs, "--dry-run"]
        command += [f"--with={swap}" for swap in self.swaps]
        return Question(
            Trial(self.pins, self.checkout, old), Trial(self.pins, self.checkout, new), tuple(command)
        )


def of_refs(project: Project, name: str, old: str, new: str, swaps: Sequence[str] = ()) -> Question | Report:
    before, after = (trial.resolve(project, project.dependency(name), ref) for ref in (old, new))
    return Comparison(project, swaps).question({name: (before, after)})


def _ref(pin: Pin) -> str:
    return pin.version or pin.commit or ""
