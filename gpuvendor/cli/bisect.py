"""`gpuvendor bisect`."""

import click

from gpuvendor.cli import options


@click.command("bisect")
@options.name
@click.option("--good", required=True, metavar="REF", help="A version that works.")
@click.option("--bad", required=True, metavar="REF", help="A later one that does not.")
@click.option("--commits", is_flag=True, help="Search commits, though there are releases between the ends.")
@options.comparing
def command(
    name: str, good: str, bad: str, commits: bool, swaps: tuple[str, ...], scope: "options.Scope"
) -> "options.Report":
    """Find the first bad release or commit. After an interrupt, the same command goes on."""
    from gpuvendor.workflows import bisect

    return bisect.bisect(options.project(), name, (good, bad), scope, swaps, by_commit=commits)
