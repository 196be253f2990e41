"""The first step of a bump: bringing up to date the manifests that a committed move has left behind."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from gpuvendor.config import project as projects
from gpuvendor.config.project import Project
from gpuvendor.errors import BadInput, Failure
from gpuvendor.system import console
from gpuvendor.worktree import history, journal, lagging, moves, sync


class CaughtUp(NamedTuple):
    project: Project  # as it is afterwards
    moves: list[moves.Move]
    notes: list[str]


def before_bump(project: Project, names: Collection[str], to: Mapping[str, str]) -> CaughtUp:
    """Write and stage the manifests' true pins.

    The dependencies that are not bumped matter too, since the trials are built with them.
    """
    used = {name for target in project.settings.targets.values() for name in target.uses}
    gitlinks = project.gitlinks()
    planned: list[moves.Move] = []
    done, passed_over = [], []
    for name, dependency in project.dependencies.items():
        if name not in used and name not in names:
            continue
        try:
            lag = lagging.find(project, dependency, gitlinks)
            if not lag:
                continue
            if lag.edited:
                raise BadInput(
                    f"{lag}, and an uncommitted change to {lag.edited[0]} moves the pin again",
                    f"Commit that change, or undo it with `gpuvendor sync {name}`.",
                )
            move = sync.plan(project, dependency, lag.caught_up(project))
        except Failure as failure:
            is_settled_by_user = name in to and isinstance(failure, history.Unclear)
            if name in names and not is_settled_by_user:
                raise
            passed_over.append(f"the pin in {dependency.file} was used, but {failure.cause}")
            continue
        planned.append(move)
        done.append(lag.describe(move.new))
    if planned:
        journal.apply(project, planned)
        project = projects.load(project.root)
    notes = [*done, *passed_over]
    for note in notes:  # at once, since the bump may end in an error and have no report
        console.note(f"{note}.")
    return CaughtUp(project, planned, notes)
