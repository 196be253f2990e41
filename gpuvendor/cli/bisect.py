"""`gpuvendor bisect`."""

import click

from gpuvendor.cli import options


@click.command("bisect")
@click.argument("name", required=False, shell_complete=options.dependencies)
@click.option("--good", metavar="REF", help="A version that works.")
@click.option("--bad", metavar="REF", help="A later one that does not.")
@click.option(
    "--base", metavar="REV", help="Instead of --good and --bad: search the pins that have moved since REV."
)
@click.option("--commits", is_flag=True, help="Search commits, though there are releases between the ends.")
@options.comparing
def command(
    name: str | None,
    good: str | None,
    bad: str | None,
    base: str | None,
    commits: bool,
    swaps: tuple[str, ...],
    scope: "options.Scope",
) -> "options.Report":
    """Find the first bad release or commit. After an interrupt, the same command goes on."""
    if base and not (name or good or bad or swaps):
        from gpuvendor.workflows.bisect import pins

        return pins.bisect(options.project(), base, scope, by_commit=commits)
    if base or not (name and good and bad):
        raise click.UsageError("Give NAME with --good and --bad, or else --base without them or --with.")
    from gpuvendor.workflows.bisect import releases
    from gpuvendor.worktree import workspace

    return releases.bisect(workspace.at_true_pins(), name, (good, bad), scope, swaps, by_commit=commits)
