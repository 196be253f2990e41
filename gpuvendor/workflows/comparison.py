"""Judging a move of some dependencies, in the working tree. Every command that compares goes through here."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack

from msgspec.structs import replace

from gpuvendor import sources
from gpuvendor.config.manifest import Pin
from gpuvendor.config.project import MANIFESTS, SETTINGS_FILES, Project
from gpuvendor.errors import BadInput
from gpuvendor.system import git
from gpuvendor.trials import changes, checkout, running, trial
from gpuvendor.trials.checkout import Checkout, Committed
from gpuvendor.trials.scope import Scope
from gpuvendor.trials.trial import Pins, Question, Trial
from gpuvendor.verdict import baseline, decide
from gpuvendor.verdict.model import Change, Report
from gpuvendor.verdict.plan import Obstacle
from gpuvendor.worktree import materials, patches, survey
from gpuvendor.worktree.materials import Material


def answer(project: Project, question: Question | Report, scope: Scope) -> Report:
    if isinstance(question, Report):
        return question
    if not (question.old and question.other_old):
        return _judged(project, question, scope)
    other = question._replace(old=question.other_old)
    try:
        report = _judged(project, question, scope)
    except BadInput:  # as when the last commit lacks a file that states the pin; any other comes again
        return _judged(project, other, scope)
    if not baseline.is_in_doubt(report, is_commit=isinstance(question.old.checkout, Committed)):
        return report
    return baseline.chosen(report, _judged(project, other, scope))


def _judged(project: Project, question: Question, scope: Scope) -> Report:
    with ExitStack() as stack:
        prepared = running.prepare(stack, project, question, scope)
        report = running.finish(prepared.plan, prepared.jobs)
    if question.other_old and report.project.read and isinstance(question.trials[0].checkout, Committed):
        edits = survey.few(list(report.project.read))
        note = f"the old side is the last commit, and the new side has your changes to {edits}"
        return replace(report, notes=(note, *report.notes))
    return report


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

    def _old_states(self) -> list[Checkout]:
        """The states of the project that may have worked at its current pins, the likelier first."""
        project, tree = self.project, self.checkout
        own = (
            *SETTINGS_FILES,
            f"{MANIFESTS}/",
            *(patch for each in project.select([]) for patch in each.manifest.patches),
        )
        settings = (".gitmodules", *(project.from_top(name) for name in own))
        edited, added = (
            [name for name in names if not name.startswith(settings)]
            for names in (tree.edited, tree.untracked)
        )
        if not (edited or added) or not tree.commit:
            return [tree]
        gitlinks = git.gitlinks("ls-tree", "-rz", tree.commit, cwd=project.top)
        commit = Committed(project, tree.commit, project.dependencies, list(gitlinks))
        return [commit, tree] if edited else [tree, commit]

    def question(self, moves: Mapping[str, tuple[Pin, Pin]]) -> Question | Report:
        """A report at once, if a patch conflicts."""
        try:
            old, new = (
                {name: self.material(name, pins[side]) for name, pins in moves.items()} for side in (0, 1)
            )
        except patches.Conflict as conflict:
            return unanswerable(self.project, moves, "patches", f"{conflict.cause}. {conflict.remedy}")
        typed = {
            name: [
                sources.upstream(self.project, each.dependency).ref(each.dependency.pin)
                for each in (old[name], new[name])
            ]
            for name in moves
        }
        (name, ends), *more = typed.items()
        command = ["compare", name, *ends]
        if more:
            refs = (f"--to={name}={ends[1]}" for name, ends in typed.items())
            command = ["bump", *moves, *refs, "--dry-run"]
        command += [f"--with={swap}" for swap in self.swaps]
        is_current = all(pins[0].is_same(self.project.dependency(name).pin) for name, pins in moves.items())
        states = self._old_states() if is_current else [self.checkout]
        first, *others = (Trial(self.pins, state, old) for state in states)
        return Question(
            first, Trial(self.pins, self.checkout, new), tuple(command), other_old=next(iter(others), None)
        )


def of_refs(project: Project, name: str, old: str, new: str, swaps: Sequence[str] = ()) -> Question | Report:
    before, after = (trial.resolve(project, project.dependency(name), ref) for ref in (old, new))
    return Comparison(project, swaps).question({name: (before, after)})
