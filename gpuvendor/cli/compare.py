"""`gpuvendor compare`."""

import click

from gpuvendor.cli import options


@click.command("compare")
@options.name
@click.argument("old")
@click.argument("new")
@options.comparing
def command(
    name: str, old: str, new: str, swaps: tuple[str, ...], scope: "options.Scope"
) -> "options.Report":
    """Judge the move of a dependency from OLD to NEW, and change nothing."""
    from gpuvendor.workflows import comparison
    from gpuvendor.worktree import workspace

    project = workspace.at_true_pins()
    return comparison.answer(project, comparison.of_refs(project, name, old, new, swaps), scope)
