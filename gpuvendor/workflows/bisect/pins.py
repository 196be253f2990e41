"""Of the pins that a change moved, the one at fault. Each is tried alone, with the others unmoved."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial

from gpuvendor import sources
from gpuvendor.config.manifest import Pin
from gpuvendor.config.project import Project
from gpuvendor.config.settings import Cell
from gpuvendor.errors import BadInput
from gpuvendor.trials.checkout import Checkout
from gpuvendor.trials.scope import Scope
from gpuvendor.trials.trial import Question, Trial
from gpuvendor.verdict.model import Report
from gpuvendor.workflows import verify
from gpuvendor.workflows.bisect import releases
from gpuvendor.workflows.bisect.search import Search
from gpuvendor.worktree import materials
from gpuvendor.worktree.materials import Material


class _Part(Trial):
    """The project as one side of the change has it, with the base's pins but for the `moved`."""

    def __init__(self, whole: Question, state: Trial, moved: Mapping[str, Material]) -> None:
        super().__init__(state.pins, state.checkout, moved)
        self.old, self.new, self.state = whole.trials[0], whole.new, state

    def cell(self, name: str, cell: Cell) -> Cell:
        return self.state.cell(name, cell)

    def material(self, name: str, cell: Cell) -> Material:
        if name in self.moved and not self.pins.is_overridden(name, cell):
            is_end = self.moved[name] is self.new.moved[name]  # which a cell may have pinned otherwise
            return self.new.material(name, cell) if is_end else self.moved[name]
        return (self.old if name in self.new.moved else self.state).material(name, cell)


def _alone(project: Project, whole: Question, state: Trial, name: str, pin: Pin) -> Question:
    material = whole.new.moved[name]
    if pin != material.dependency.pin:
        if not pin.commit:
            pin = sources.upstream(project, material.dependency).resolve(pin.label)
        material = materials.prepare(project, material.dependency.changed(pin=pin))
    return whole._replace(new=_Part(whole, state, {name: material}), notes=(), obstacles=())


def _listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def bisect(project: Project, base: str, scope: Scope, *, by_commit: bool) -> Report:
    whole = verify.question(project, base)
    if isinstance(whole, Report):
        return whole
    search = Search(project, Checkout(project), scope, whole.command, by_commit)
    report = search.answer("", lambda: whole)
    if report.verdict != "unsafe":
        return search.without_fault(report)
    search.narrow(report)
    old, new = whole.trials
    # The change may have adapted the project to a new pin, or have broken it by itself.
    unmoved = whole._replace(new=_Part(whole, new, {}), notes=(), obstacles=())
    is_own_fault = search.is_bad(search.answer("no pin", lambda: unmoved))
    states = {"base": old} if is_own_fault else {"new": new, "base": old}
    guilty, unknown = [], []
    broken = {
        name
        for each in report.regressions
        if each.target
        for name in project.settings.targets[each.target].uses
    }
    # A pin that those targets do not name may reach them by its path.
    for name in (name for name, each in new.moved.items() if name in broken or each.dependency.manifest.path):
        ends = [side.moved[name].dependency.pin for side in (old, new)]
        for setting, state in states.items():
            ask = partial(_alone, project, whole, state, name)
            alone = search.judge(name, ends[0], ends[1], ask, setting)
            if (is_bad := search.is_bad(alone)) is not None:
                guilty += [(name, ends, ask, setting, alone)] * is_bad
                break
        else:
            unknown.append(name)
    if guilty:
        (name, (good, bad), ask, setting, alone), *more = guilty
        dependency, between = new.moved[name].dependency, []
        with suppress(BadInput):  # a downgrade, or a move of patches alone, has nothing between its ends
            between = releases.between(project, dependency, good, bad, by_commit)
        found = releases.first_bad(search, dependency, [good, *between, bad], ask, alone, setting)
        also = f"; {_listed([each[0] for each in more])} alone would break it too" if more else ""
        return search.ended(found, reason=found.reason + also, partial=report.partial)
    if is_own_fault:
        why = "no pin is shown to be at fault, and the project's own change fails with the old pins too"
    elif unknown:
        why = f"no pin is shown to be at fault, since {_listed(unknown)} could not be judged alone"
        return search.ended(report, verdict="inconclusive", reason=f"{why}: {report.reason}")
    else:
        why = f"each pin is good alone, and only a combination of {_listed(list(new.moved))} fails"
    return search.ended(report, reason=f"{why}: {report.reason}")
