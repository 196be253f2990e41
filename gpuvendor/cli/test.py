"""`gpuvendor test`."""

from typing import TYPE_CHECKING

import click

from gpuvendor.cli import options

if TYPE_CHECKING:
    from gpuvendor.trials.scope import Scope
    from gpuvendor.verdict.model import Report


@click.command("test")
@options.swaps
@click.option("--require", type=click.Choice(["build", "smoke"]), help="Run no gate after this one.")
@options.reporting
@options.scoped
def command(swaps: tuple[str, ...], scope: "Scope") -> "Report":
    """Build at the current pins, and run the smoke gate."""
    from gpuvendor.workflows import local
    from gpuvendor.worktree import workspace

    return local.run(workspace.for_reading(), "test", scope._replace(require=scope.require or "smoke"), swaps)
