"""Opening the project for a command, once any write that a dead run left has been finished."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gpuvendor.config import project as projects
from gpuvendor.config.project import Project
from gpuvendor.errors import BadInput
from gpuvendor.system import files
from gpuvendor.worktree import COMMITTING


def _half_made(project: Project) -> list[Path]:
    """The folders that an interrupted checkout left beside the dependencies' own."""
    paths = [dependency.manifest.path for dependency in project.dependencies.values()]
    partials = [files.partial(project.root / path) for path in paths if path]
    return [partial for partial in partials if partial.exists()]


def _recovered(project: Project) -> Project:
    for folder in _half_made(project):
        files.remove(folder)
    if not project.journal.exists():
        return project
    from gpuvendor.worktree import journal

    journal.recover(project)
    return projects.load(project.root)


def for_reading() -> Project:
    """The project as its files have it."""
    project = projects.load(Path.cwd())
    if not project.journal.exists() and not _half_made(project):
        return project
    # If the lock is held, the writer is alive, and may be the very run whose commit hook this is.
    with files.locked_if_free(project.state_dir / "lock") as free:
        return _recovered(projects.load(project.root)) if free else project


def at_true_pins() -> Project:
    """The same, but a manifest that a committed move has left behind is read as if it had moved too."""
    from gpuvendor.worktree import lagging

    return lagging.at_true_pins(for_reading())


@contextmanager
def for_writing() -> Iterator[Project]:
    """The project, locked against other commands that write to it."""
    project = projects.load(Path.cwd())
    if os.environ.get(COMMITTING) == str(project.state_dir):
        raise BadInput(
            "a git hook cannot change the project while `bump --commit` is committing",
            f"Have the hook skip this command when {COMMITTING} is set.",
        )
    with files.locked(project.state_dir / "lock", "this project"):
        yield _recovered(projects.load(project.root))
