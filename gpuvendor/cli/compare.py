"""`gpuvendor compare`."""

from typing import TYPE_CHECKING

import click

from gpuvendor.cli import options

if TYPE_CHECKING:
    from gpuvendor.trials.scope import Scope
    from gpuvendor.verdict.model import Report


@click.command("compare")
@options.name
@click.argument("old")
@click.argument("new")
@options.swaps
@options.require
@options.reporting
@options.scoped
def command(name: str, old: str, new: str, swaps: tuple[str, ...], scope: "Scope") -> "Report":
    """Judge the move of a dependency from OLD to NEW, and change nothing."""
    from gpuvendor.workflows import comparison
    from gpuvendor.worktree import workspace

    project = workspace.for_reading()
    return comparison.answer(project, comparison.of_refs(project, name, old, new, swaps), scope)
