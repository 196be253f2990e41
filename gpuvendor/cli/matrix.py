"""`gpuvendor matrix`."""

import click

from gpuvendor.cli import options


@click.command("matrix")
@click.option("--base", metavar="REV", help="Only the cells affected by the pins that differ from REV.")
@click.option("--json", is_flag=True, expose_value=False, help="Accepted; the output is always JSON.")
@options.offline
def command(base: str | None) -> None:
    """Print the cells on one line, as a matrix for GitHub Actions."""
    import json

    from gpuvendor.system import console

    project = options.project()
    cells = project.settings.cells
    if base is not None:
        from gpuvendor.workflows import verify

        cells = {name: cells[name] for name in verify.cells(project, base)}
    include = [
        {
            "cell": name,
            "backend": cell.backend,
            "arch": cell.arch,
            "cxx": cell.cxx or "",
            "cuda": cell.cuda or "",
            "require": cell.require or "",
            "gpu": cell.has_gpu and cell.require != "build",
            "runner": cell.runner or "",
        }
        for name, cell in cells.items()
    ]
    console.emit(json.dumps({"include": include}))
