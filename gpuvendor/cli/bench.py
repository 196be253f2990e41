"""`gpuvendor bench`."""

import click

from gpuvendor.cli import options


@click.command("bench")
@options.swaps
@click.option("--require", type=click.Choice(["build", "perf"]), help="Run no gate after this one.")
@options.reporting
@options.scoped
def command(swaps: tuple[str, ...], scope: "options.Scope") -> "options.Report":
    """Build at the current pins, and time the perf cases."""
    from gpuvendor.workflows import local
    from gpuvendor.worktree import workspace

    scope = scope._replace(require=scope.require or "perf", skip_smoke=True)
    return local.run(workspace.at_true_pins(), "bench", scope, swaps)
