"""`gpuvendor bisect`."""

from typing import TYPE_CHECKING

import click

from gpuvendor.cli import options

if TYPE_CHECKING:
    from gpuvendor.trials.scope import Scope
    from gpuvendor.verdict.model import Report


@click.command("bisect")
@options.name
@click.option("--good", required=True, metavar="REF", help="A version that works.")
@click.option("--bad", required=True, metavar="REF", help="A later one that does not.")
@click.option("--commits", is_flag=True, help="Search commits, though there are releases between the ends.")
@options.swaps
@options.require
@options.reporting
@options.scoped
def command(
    name: str, good: str, bad: str, commits: bool, swaps: tuple[str, ...], scope: "Scope"
) -> "Report":
    """Find the first bad release or commit. After an interrupt, the same command goes on."""
    from gpuvendor.workflows import bisect
    from gpuvendor.worktree import workspace

    return bisect.bisect(workspace.for_reading(), name, (good, bad), scope, swaps, by_commit=commits)
