"""`gpuvendor sbom`."""

from pathlib import Path

import click


@click.command("sbom")
@click.option(
    "-o", "--output", type=click.Path(path_type=Path), help="Write to this file, not to the screen."
)
@click.option("--json", is_flag=True, expose_value=False, help="Accepted; the output is always JSON.")
@click.option("--offline", is_flag=True, expose_value=False, help="Accepted; nothing is ever fetched.")
def command(output: Path | None) -> None:
    """Write a CycloneDX bill of materials for the pins."""
    from gpuvendor.report import files, sbom
    from gpuvendor.system import console
    from gpuvendor.worktree import materials, workspace

    project = workspace.at_true_pins()
    folders = {name: materials.locate(project, found) for name, found in project.dependencies.items()}
    document = sbom.render(project, folders)
    for name, folder in folders.items():
        if folder or not project.dependencies[name].manifest.source.traits.has_files:
            continue
        console.note(
            f"warning: {name} is listed without licences, as its files are not here; run `gpuvendor sync`."
        )
    if output:
        files.write(document, output)
    else:
        console.emit(document)
