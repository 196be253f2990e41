"""`gpuvendor report`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from gpuvendor.cli import options

if TYPE_CHECKING:
    from gpuvendor.verdict.model import Report


@click.command("report")
@click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option(
    "--require",
    type=click.Choice(["compile", "build", "smoke", "perf"]),
    help="Accept cells that were run with no gate after this one.",
)
@options.reporting
def command(files: tuple[Path, ...], require: str | None) -> "Report":
    """Merge the JSON reports of the cells of one move into one verdict."""
    from gpuvendor.report import document, merge

    return merge.of_cells({str(path): document.load(path) for path in files}, require)
