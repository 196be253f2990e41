"""Choosing new pins, judging them and, on evidence, moving to them."""

import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from gpuvendor.config import project as projects
from gpuvendor.config.manifest import Pin
from gpuvendor.config.project import SETTINGS_FILES, Project
from gpuvendor.errors import BadInput, Failure, NotUpstream
from gpuvendor.report import merge, message
from gpuvendor.sources import groups
from gpuvendor.system import console, git
from gpuvendor.trials import changes, checkout
from gpuvendor.trials.checkout import Checkout
from gpuvendor.trials.scope import Scope
from gpuvendor.trials.trial import Question
from gpuvendor.verdict import decide
from gpuvendor.verdict.model import Report, Tried
from gpuvendor.workflows import advice, catch_up, comparison
from gpuvendor.workflows.candidates import Candidates
from gpuvendor.workflows.comparison import Comparison
from gpuvendor.worktree import journal, lagging, moves, staging, survey

_origin = functools.lru_cache(1)(checkout.origin)  # git looks at every submodule to tell it


class Request(NamedTuple):
    to: Mapping[str, str] = {}
    swaps: Sequence[str] = ()
    dry_run: bool = False
    commit: bool = False
    accept: str | None = None
    newest_safe: bool = False
    group: str | None = None


def _up_to_date(project: Project, names: Sequence[str], notes: Sequence[str]) -> Report:
    pins = ", ".join(f"{name} {project.dependency(name).pin.label}" for name in names)
    return Report(
        verdict="up-to-date",
        reason=f"nothing newer is allowed than {pins}",
        notes=tuple(notes),
        project=_origin(project),
    )


def _prepared(project: Project, names: Sequence[str], request: Request) -> tuple[Project, list[str]]:
    """The project at its true pins, from which a bump starts, and notes on what that took."""
    if request.dry_run:
        return lagging.at_true_pins(project), []
    if request.commit:
        staging.refuse_to_commit(project)
        journal.finish_commit(project)
    project, notes = catch_up.before_bump(project, names, request.to, commit=request.commit)
    for note in notes:  # at once, since the bump may end in an error and have no report
        console.note(f"{note}.")
    return project, notes


def together(project: Project, names: Sequence[str], request: Request, scope: Scope) -> Report:
    """Judge the named dependencies as one move."""
    project, notes = _prepared(project, names, request)
    report = _together(project, names, request, scope)
    return replace(report, notes=(*notes, *report.notes))


def _together(project: Project, names: Sequence[str], request: Request, scope: Scope) -> Report:
    candidates = Candidates(project, names, request.to, request.group)
    if request.newest_safe:
        return _newest_safe(project, candidates, request, scope)
    if not (wanted := next(iter(candidates), None)):
        report = _up_to_date(project, names, candidates.notes)
        return replace(report, reason="the pin is there already") if request.to else report
    report = _attempt(Comparison(project, request.swaps), wanted, request, scope, candidates.notes)
    return replace(report, next=advice.after_bump(report, scope, request.group, dry_run=request.dry_run))


def _attempt(
    compared: Comparison,
    wanted: Mapping[str, tuple[Pin, Pin]],
    request: Request,
    scope: Scope,
    notes: Sequence[str],
) -> Report:
    project = compared.project
    try:
        question = compared.question(wanted)
    except NotUpstream as error:
        if request.accept is None or request.dry_run:
            raise
        return _move_unjudged(compared, wanted, request, error.cause)
    if isinstance(question, Question) and not request.dry_run:
        _plan(project, question)  # to refuse now what would be refused after the trials
        if request.commit:
            _refuse_uncommitted_pins(project, question)
    report = comparison.answer(project, question, scope)
    report = replace(report, notes=(*notes, *report.notes))
    is_wanted = not request.dry_run and (report.verdict == "safe" or request.accept is not None)
    if not is_wanted or isinstance(question, Report):
        return report
    now = projects.load(project.root)
    if now.dependencies != project.dependencies or now.settings != project.settings:
        raise BadInput("a manifest or gpuvendor.yaml was edited while the trials ran", "Run it again.")
    tree, judged = Checkout(now), question.new.checkout
    if tree.commit != judged.commit:
        raise BadInput("another commit was checked out while the trials ran", "Run it again.")
    for name in report.project.read:
        if tree.digest(name) != judged.digest(name):
            raise BadInput(f"{name} was edited while the trials ran", "Run it again.")
    edits = _edits_to_commit(now, judged, report) if request.commit else []
    report = replace(report, applied=True, accepted=None if report.verdict == "safe" else request.accept)
    journal.apply(now, _plan(now, question), message.render(report) if request.commit else None, edits)
    return report


def _move_unjudged(
    compared: Comparison, wanted: Mapping[str, tuple[Pin, Pin]], request: Request, why: str
) -> Report:
    """Leave a pin that upstream has force-pushed away. A new pin that is missing fails here again."""
    project = compared.project
    new = {name: compared.material(name, pins[1]) for name, pins in wanted.items()}
    report = replace(
        comparison.unanswerable(project, wanted, "fetch", why), applied=True, accepted=request.accept
    )
    for name, material in new.items():
        # With the old files unknown, nothing tells a copy's edits; those that are committed are not lost.
        dependency, path = project.dependencies[name], material.dependency.manifest.path or ""
        is_copy = dependency.manifest.vendor == "copy"
        if not is_copy or git.ask("status", "--porcelain", "--", path, cwd=project.root) != "":
            moves.refuse_to_lose_work(project, dependency, [material.tree.files], deletions=False)
    planned = [moves.plan(project, project.dependencies[name], material) for name, material in new.items()]
    journal.apply(project, planned, message.render(report) if request.commit else None)
    return report


def _edits_to_commit(project: Project, judged: Checkout, report: Report) -> list[str]:
    """The uncommitted changes that the verdict rests on, which a commit that claims it must hold.

    An untracked file may be a secret or a data set, so only the user can add one to git. Those that
    describe the bump itself are the exception.
    """
    settings = {project.from_top(name) for name in SETTINGS_FILES}
    own_files = set(settings)
    for change in report.changes:
        dependency = project.dependency(change.name)
        own_files.update(project.from_top(file) for file in (dependency.file, *dependency.manifest.patches))
    untracked = [name for name in report.project.read if name in judged.untracked and name not in own_files]
    if untracked:
        raise BadInput(
            f"--commit: the build or the tests read files that git does not track: {', '.join(untracked)}",
            "Nothing was changed. `git add` those that belong in the commit, list the others in .gitignore, "
            "and run it again; or leave out --commit.",
        )
    changed_settings = settings & {*judged.edited, *judged.untracked}
    return sorted({*report.project.read, *changed_settings})


def _refuse_uncommitted_pins(project: Project, question: Question) -> None:
    tree, moved = question.new.checkout, question.new.moved
    users = (target for target in project.settings.targets.values() if moved.keys() & set(target.uses))
    for held in map(
        project.dependency, sorted({name for target in users for name in target.uses} - moved.keys())
    ):
        files = set(map(project.from_top, (held.file, *held.manifest.patches)))
        if file := min(files & {*tree.edited, *tree.untracked}, default=""):
            raise BadInput(
                f"--commit: {file} is not committed, so the commit would not be what is judged",
                f"Commit it first, or bump {held.name} together with this.",
            )


def _plan(project: Project, question: Question) -> list[moves.Move]:
    gitlinks = project.gitlinks()
    planned = []
    for name, new in question.new.moved.items():
        dependency = project.dependencies[name]
        old = question.trials[0].moved[name]
        if disagreements := survey.disagreements(project, dependency, gitlinks, new.dependency.pin):
            raise BadInput(
                disagreements[0], f"Bump to that version with --to, or run `gpuvendor sync {name}`."
            )
        moves.refuse_to_lose_work(project, dependency, [old.tree.files, new.tree.files], deletions=True)
        planned.append(moves.plan(project, dependency, new))
    return planned


def _newest_safe(project: Project, candidates: Candidates, request: Request, scope: Scope) -> Report:
    """Newest first, with no bisection: a bad release says nothing of the one before it or after it."""
    compared = Comparison(project, request.swaps)
    tried: list[Tried] = []
    reports: list[Report] = []
    for wanted in candidates:
        try:
            compared.question(wanted)
        except BadInput as error:
            report = comparison.unanswerable(project, wanted, "fetch", error.cause)
        else:
            report = _attempt(compared, wanted, request, scope, ())
        label = ", ".join(f"{name} {pin.label}" for name, (_, pin) in wanted.items())
        console.note(f"{label}: {report.verdict}: {report.reason}")
        tried += [
            Tried(name, changes.state(pin), report.verdict, report.reason)
            for name, (_, pin) in wanted.items()
        ]
        reports.append(report)
        if report.verdict == "safe" or decide.would_recur(report):
            break
    notes = candidates.notes
    if not reports:
        return _up_to_date(project, list(candidates.choices), notes)
    shown = reports[-1] if reports[-1].verdict == "safe" else reports[0]
    return replace(shown, tried=tuple(tried), notes=(*notes, *shown.notes))


def each_alone(project: Project, request: Request, scope: Scope) -> Report:
    """Judge one dependency after another, each on top of those that moved before it. A group moves as one."""
    project, notes = _prepared(project, [], request)
    pins = {name: changes.state(dependency.pin) for name, dependency in project.dependencies.items()}
    reports = {}
    for dependency in project.select([]):
        group = dependency.manifest.policy.group
        names = groups.members(project, group) if group else [dependency.name]
        if dependency.name != names[0]:
            continue
        try:
            report = _together(project, names, request._replace(group=group), scope)
        except Failure as failure:
            if project.journal.exists() or isinstance(failure, staging.NotCommitted):
                raise
            why = f"{dependency.name}: {failure.cause}. {failure.remedy}"
            report = comparison.unanswerable(project, {}, dependency.name, why)
        reports[dependency.name] = report
        if report.applied:
            project = projects.load(project.root)
    merged = merge.of_dependencies(reports, pins)
    return replace(merged, notes=(*notes, *merged.notes))
