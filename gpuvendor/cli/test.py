"""`gpuvendor test`."""

import click

from gpuvendor.cli import options


@click.command("test")
@options.swaps
@click.option("--require", type=click.Choice(["build", "smoke"]), help="Run no gate after this one.")
@options.reporting
@options.scoped
def command(swaps: tuple[str, ...], scope: "options.Scope") -> "options.Report":
    """Build at the current pins, and run the smoke gate."""
    from gpuvendor.workflows import local
    from gpuvendor.worktree import workspace

    return local.run(
        workspace.at_true_pins(), "test", scope._replace(require=scope.require or "smoke"), swaps
    )
