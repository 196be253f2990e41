"""`gpuvendor build`."""

import click

from gpuvendor.cli import options


@click.command("build")
@options.swaps
@click.option("--wheel", is_flag=True, help="Put an installable wheel of the built-in kernels in dist/.")
@options.reporting
@options.scoped
def command(swaps: tuple[str, ...], wheel: bool, scope: "options.Scope") -> "options.Report":
    """Build every target at the current pins."""
    from gpuvendor.workflows import local
    from gpuvendor.worktree import workspace

    return local.run(workspace.at_true_pins(), "build", scope._replace(require="build"), swaps, wheel=wheel)
