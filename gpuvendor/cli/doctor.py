"""`gpuvendor doctor`."""

import click

from gpuvendor.cli import options


@click.command("doctor")
@options.as_json
@options.offline
def command(as_json: bool) -> None:
    """Show the tools, toolchains and GPUs that were found, and what to do about the rest."""
    from pathlib import Path

    from gpuvendor.config import project
    from gpuvendor.system import console
    from gpuvendor.toolchains import inventory

    here = Path.cwd()
    items = inventory.take(project.load(here).settings.cells if project.find_root(here) else {})
    if as_json:
        options.print_json({"format": 1, "checks": [item._asdict() for item in items]})
    else:
        console.table(
            [
                [item.name, "ok" if item.found else "missing", ". ".join(filter(None, item[2:]))]
                for item in items
            ]
        )
