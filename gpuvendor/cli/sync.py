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
    from gpuvendor.config.project import load
    from gpuvendor.system import console
    from gpuvendor.worktree import sync, workspace

    with workspace.for_writing() as project:
        states = sync.sync(project, project.select(names), force=force)
        if "synced" in states.values():
            project = load(project.root)  # a manifest may have been brought up to date
        if environments := [name for name in states if project.dependencies[name].manifest.is_environment]:
            from gpuvendor.trials import installing

            installing.fetch(project, environments)
    pins = {name: project.dependencies[name].pin for name in states}
    if as_json:
        listed = [
            {"name": name, **options.pin_fields(pin), "state": states[name]} for name, pin in pins.items()
        ]
        options.print_json({"format": 1, "dependencies": listed})
    else:
        console.table([[name, pin.label, states[name]] for name, pin in pins.items()])
