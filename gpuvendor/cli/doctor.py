"""`gpuvendor doctor`."""

import click

from gpuvendor.cli import options


def _container_engine() -> list[str]:
    from gpuvendor.environments import engines

    return [engines.find().program]


def _channels() -> list[str]:
    from gpuvendor.sources import channels

    return [", ".join(channels.addresses())]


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
    current = project.load(here) if project.find_root(here) else None
    items = inventory.take(current.settings.cells if current else {})
    dependencies = current.dependencies.values() if current else ()
    sources = [dependency.manifest.source.traits for dependency in dependencies]
    if any(source.needs_container_engine for source in sources):
        items += inventory.look("container engine", _container_engine)
    if any(source.has_channels for source in sources):
        items += inventory.look("conda channels", _channels)
    if as_json:
        options.print_json({"format": 1, "checks": [item._asdict() for item in items]})
        return
    rows = []
    for item in items:
        details = ". ".join(text for text in (item.detail, item.remedy) if text)
        rows.append([item.name, "ok" if item.found else "missing", details])
    console.table(rows)
