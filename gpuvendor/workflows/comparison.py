"""Judging a move of some dependencies, in the working tree. Every command that compares goes through here."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack

from msgspec.structs import replace

from gpuvendor import sources
from gpuvendor.config.manifest import Pin
from gpuvendor.config.project import MANIFESTS, SETTINGS_FILES, Project
from gpuvendor.errors import BadInput
from gpuvendor.report import details
from gpuvendor.system import git
from gpuvendor.trials import changes, checkout, running, trial
from gpuvendor.trials.checkout import Checkout, Committed
from gpuvendor.trials.scope import Scope
from gpuvendor.trials.trial import Pins, Question, Trial
from gpuvendor.verdict import baseline
from gpuvendor.verdict.model import Change, Report
from gpuvendor.verdict.plan import Obstacle
from gpuvendor.workflows import judging
from gpuvendor.worktree import materials, patches
from gpuvendor.worktree.materials import Material


def answer(project: Project, question: Question | Report, scope: Scope) -> Report:
    """Judge a question. If its old side is the last commit and that fails, the working tree serves."""
    if isinstance(question, Report):
        return question
    if not isinstance(question.old, _LastCommit):
        return _judged(project, question, scope)
    edited = Trial(question.old.pins, question.new.checkout, question.old.moved)
    in_working_tree = question._replace(old=edited, is_old_unproved=True)
    try:
        report = _judged(project, question, scope)
    except BadInput:  # as when the last commit lacks a file that states the pin; any other comes again
        return _judged(project, in_working_tree, scope)
    if baseline.old_side_failed(report):
        return _judged(project, in_working_tree, scope)
    if baseline.may_blame_the_edits(report):
        with_edits = _judged(project, in_working_tree, scope)
        if baseline.are_to_blame(with_edits, report):
            return with_edits
    return _with_note_on_edits(report)


class _LastCommit(Trial):
    """The old side of a move that has uncommitted changes beside it."""


def _judged(project: Project, question: Question, scope: Scope) -> Report:
    with ExitStack() as stack:
        prepared = running.prepare(stack, project, question, scope)
        return judging.finish(prepared.plan, prepared.jobs)


def _with_note_on_edits(report: Report) -> Report:
    if not report.project.read:
        return report
    edits = details.few(report.project.read)
    note = f"the old side is the last commit, and the new side has your changes to {edits}"
    return replace(report, notes=(note, *report.notes))


def unanswerable(project: Project, moves: Mapping[str, tuple[Pin, Pin]], case: str, why: str) -> Report:
    described = tuple(
        Change(name, changes.state(old), changes.state(new)) for name, (old, new) in moves.items()
    )
    report = Report(verdict="inconclusive", changes=described, project=checkout.origin(project))
    return judging.blocked(report, [Obstacle(case, why)])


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

    def _last_commit(self) -> Committed | None:
        """The project as it was last committed, if more than gpuvendor's own files have changed since."""
        project, tree = self.project, self.checkout
        patch_files = (patch for dependency in project.select([]) for patch in dependency.manifest.patches)
        own = (".gitmodules", *map(project.from_top, (*SETTINGS_FILES, f"{MANIFESTS}/", *patch_files)))
        if not tree.commit or all(name.startswith(own) for name in (*tree.edited, *tree.untracked)):
            return None
        gitlinks = git.gitlinks("ls-tree", "-rz", tree.commit, cwd=project.top)
        return Committed(project, tree.commit, project.dependencies, list(gitlinks))

    def question(self, moves: Mapping[str, tuple[Pin, Pin]]) -> Question | Report:
        """A report at once, if a patch conflicts."""
        try:
            old, new = (
                {name: self.material(name, pins[side]) for name, pins in moves.items()} for side in (0, 1)
            )
        except patches.Conflict as conflict:
            return unanswerable(self.project, moves, "patches", f"{conflict.cause}. {conflict.remedy}")
        typed = {name: [self._ref(old[name]), self._ref(new[name])] for name in moves}
        (name, ends), *more = typed.items()
        command = ["compare", name, *ends]
        if more:
            refs = (f"--to={name}={ends[1]}" for name, ends in typed.items())
            command = ["bump", *moves, *refs, "--dry-run"]
        command += [f"--with={swap}" for swap in self.swaps]
        is_current = all(pins[0].is_same(self.project.dependency(name).pin) for name, pins in moves.items())
        commit = self._last_commit() if is_current else None
        before = _LastCommit(self.pins, commit, old) if commit else Trial(self.pins, self.checkout, old)
        return Question(before, Trial(self.pins, self.checkout, new), tuple(command))

    def _ref(self, material: Material) -> str:
        """A pin, as a user would type it."""
        return sources.upstream(self.project, material.dependency).ref(material.dependency.pin)


def of_refs(project: Project, name: str, old: str, new: str, swaps: Sequence[str] = ()) -> Question | Report:
    before, after = (trial.resolve(project, project.dependency(name), ref) for ref in (old, new))
    return Comparison(project, swaps).question({name: (before, after)})
