"""`gpuvendor add`."""

from typing import Any

import click

from gpuvendor.cli import options


@click.command("add")
@click.argument("source")
@click.option("--name", help="The dependency's name.  [default: upstream's]")
@click.option("--to", metavar="REF", help="A version, tag, branch or commit.  [default: the newest release]")
@click.option(
    "--vendor",
    type=click.Choice(["submodule", "copy", "cache", "environment"]),
    help="How the files are kept.  "
    "[default: submodule for git, environment for conda and images, else cache]",
)
@click.option("--path", metavar="FOLDER", help="From the project's root.  [default: third_party/NAME]")
@click.option("--no-path", is_flag=True, help="Keep the files in the cache alone.")
@click.option("--include", multiple=True, metavar="GLOB", help="Take only these files; may be repeated.")
@options.as_json
@options.offline
def command(as_json: bool, **asked: Any) -> None:
    """Add a dependency, put it in the tree and stage it.

    SOURCE is a git URL, the URL of an archive (one release's, or with {version} in it), a PyPI name,
    conda:NAME or image:NAME:TAG.
    """
    from gpuvendor.adopt import add
    from gpuvendor.system import console
    from gpuvendor.worktree import workspace

    request = add.Request(**asked)
    if request.no_path and (request.path or request.vendor not in (None, "cache")):
        raise click.UsageError("--no-path goes with no --path, and no --vendor but cache.")
    with workspace.for_writing() as project:
        added = add.run(project, request)
    manifest = added.manifest
    if as_json:
        fields = {"name": added.name, **options.pin_fields(added.pin), "vendor": manifest.vendor}
        options.print_json({"format": 1, **fields, "path": manifest.path})
    else:
        where = f"{manifest.path} ({manifest.vendor})" if manifest.path else "the cache"
        where = "an environment" if manifest.is_environment else where
        console.say(f"Added {added.name} {added.pin.label} in {where}, and wrote {added.file}.")
        if not any(added.name in target.uses for target in workspace.for_reading().settings.targets.values()):
            console.say(f"To have its bumps judged, add {added.name} to a target's `uses` in gpuvendor.yaml.")
