"""`gpuvendor bench`."""

from typing import TYPE_CHECKING

import click

from gpuvendor.cli import options

if TYPE_CHECKING:
    from gpuvendor.trials.scope import Scope
    from gpuvendor.verdict.model import Report


@click.command("bench")
@options.swaps
@click.option("--require", type=click.Choice(["build", "perf"]), help="Run no gate after this one.")
@options.reporting
@options.scoped
def command(swaps: tuple[str, ...], scope: "Scope") -> "Report":
    """Build at the current pins, and time the perf cases."""
    from gpuvendor.workflows import local
    from gpuvendor.worktree import workspace

    scope = scope._replace(require=scope.require or "perf", skip_smoke=True)
    return local.run(workspace.for_reading(), "bench", scope, swaps)
