"""`gpuvendor bundle`."""

from pathlib import Path

import click

from gpuvendor.cli import options


@click.group("bundle")
def command() -> None:
    """Build on one machine, and run the checks on another."""


@command.command("pack")
@click.argument("move", metavar="[NAME OLD NEW]", nargs=-1, shell_complete=options.dependencies)
@click.option(
    "--base", metavar="REV", help="Pack the pins that differ from a revision, as `verify` would judge them."
)
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The file to write.",
)
@click.option("--thin", is_flag=True, help="Leave out pinned shared libraries, to be found there by digest.")
@options.swaps
@options.require
@options.scoped
def pack(
    move: tuple[str, ...],
    base: str | None,
    output: Path,
    thin: bool,
    swaps: tuple[str, ...],
    scope: "options.Scope",
) -> None:
    """Build both sides of a move, with no GPU, into one file. The verdict comes when the file is run."""
    from gpuvendor.system import console
    from gpuvendor.workflows import bundles, comparison, verify
    from gpuvendor.worktree import workspace

    if len(move) != (3 if base is None else 0) or (swaps and not move):
        raise click.UsageError("Give NAME OLD NEW, or give --base REV and no --with.")
    if not output.parent.is_dir() or (output.exists() and not output.is_file()):
        raise click.BadParameter("Name a plain file, in a folder that exists.", param_hint="--output")
    project = workspace.at_true_pins() if base is None else options.project()
    question = (
        comparison.of_refs(project, move[0], move[1], move[2], swaps)
        if base is None
        else verify.question(project, base)
    )
    contents = bundles.pack(project, question, scope, output, thin=thin)
    cells = ", ".join(job.name for job in contents.jobs if job.tasks)
    runs = f"the checks of {cells}" if cells else "its report, with nothing left to run"
    console.say(f"{output}: {output.stat().st_size / 2**20:.1f} MiB, {runs}")
    for dependency in contents.left_out.values():
        address = dependency.manifest.source.address
        console.say(f"left out: {dependency.name} {dependency.pin.label} ({address})")
    for name in contents.untracked:
        console.say(f"left out: {name}, which git does not track")
    for name in contents.variables:
        console.say(f"left out: the value of ${name}; set it where the bundle runs")


@command.command("run")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@options.offline
@options.reporting
def run(file: Path) -> "options.Report":
    """Run a bundle's checks, and give the verdict. It needs no project and no compiler."""
    from gpuvendor.workflows import bundles

    return bundles.run(file)
