"""`gpuvendor patch`."""

import click

from gpuvendor.cli import options


@click.command("patch")
@options.name
@click.option("-m", "--message", default="local", help="A few words for the patch's file name.")
@options.offline
def command(name: str, message: str) -> None:
    """Turn the edits to a dependency's files into a patch, which every bump then carries."""
    from gpuvendor.system import console
    from gpuvendor.worktree import capture, workspace

    with workspace.for_writing() as project:
        dependency = project.dependency(name)
        patch = capture.capture(project, dependency, message)
        console.say(f"Wrote {patch}, and listed it in {dependency.file}.")
