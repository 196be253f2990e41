"""`gpuvendor doctor`."""

import click

from gpuvendor.cli import options


@click.command("doctor")
@options.as_json
@options.offline
def command(as_json: bool) -> None:
    """Show the tools, toolchains and GPUs that were found, and what to do about the rest."""
    from importlib import import_module
    from pathlib import Path

    from gpuvendor.config import project
    from gpuvendor.system import console
    from gpuvendor.toolchains import inventory

    here = Path.cwd()
    found = project.load(here) if project.find_root(here) else None
    items = inventory.take(found.settings.cells if found else {})
    kinds = {each.manifest.source.kind for each in found.dependencies.values()} if found else set()
    if "image" in kinds:
        from gpuvendor.environments import engines

        items += inventory.look("container engine", lambda: [engines.find().program])
    if "conda" in kinds:
        items += inventory.look(
            "conda channels", lambda: [", ".join(import_module("gpuvendor.sources.channels").addresses())]
        )
    if as_json:
        options.print_json({"format": 1, "checks": [item._asdict() for item in items]})
    else:
        console.table(
            [
                [item.name, "ok" if item.found else "missing", ". ".join(filter(None, item[2:]))]
                for item in items
            ]
        )
