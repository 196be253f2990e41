"""`gpuvendor sync`."""

import click

from gpuvendor.cli import options


@click.command("sync")
@options.names
@click.option("--force", is_flag=True, help="Replace edited files, after copying them aside.")
@options.as_json
@options.offline
def command(names: tuple[str, ...], force: bool, as_json: bool) -> None:
    """Make the tree match the pins. A submodule with `update = none` is fetched only when named."""
    from gpuvendor.system import console
    from gpuvendor.worktree import sync, workspace

    with workspace.for_writing() as project:
        chosen = project.select(names)
        done = sync.sync(project, chosen, force=force)
        if installed := [each.name for each in chosen if each.manifest.is_environment]:
            from gpuvendor.trials import installing

            installing.fetch(project, installed)
    if as_json:
        listed = [
            {"name": each.name, **options.pin_fields(each.pin), "state": done[each.name]} for each in chosen
        ]
        options.print_json({"format": 1, "dependencies": listed})
    else:
        console.table([[each.name, each.pin.label, done[each.name]] for each in chosen])
