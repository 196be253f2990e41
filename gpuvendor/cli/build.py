"""`gpuvendor build`."""

from typing import TYPE_CHECKING

import click

from gpuvendor.cli import options

if TYPE_CHECKING:
    from gpuvendor.trials.scope import Scope
    from gpuvendor.verdict.model import Report


@click.command("build")
@options.swaps
@click.option("--wheel", is_flag=True, help="Put an installable wheel of the built-in kernels in dist/.")
@options.reporting
@options.scoped
def command(swaps: tuple[str, ...], wheel: bool, scope: "Scope") -> "Report":
    """Build every target at the current pins."""
    from gpuvendor.workflows import local
    from gpuvendor.worktree import workspace

    return local.run(workspace.for_reading(), "build", scope._replace(require="build"), swaps, wheel=wheel)
