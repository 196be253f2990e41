"""`gpuvendor status`."""

import click

from gpuvendor.cli import options


@click.command("status")
@options.names
@options.as_json
@options.offline
def command(names: tuple[str, ...], as_json: bool) -> int:
    """Say whether the tree matches the pins. Exits 1 if it does not, and 4 if it cannot tell."""
    from gpuvendor.config.project import Dependency
    from gpuvendor.errors import EnvironmentFault
    from gpuvendor.system import console, process
    from gpuvendor.worktree import survey, workspace

    project = workspace.for_reading()
    chosen = project.select(names or project.dependencies)
    gitlinks = project.repository.gitlinks() if project.repository else {}

    def examine(dependency: Dependency) -> list[survey.Problem]:
        try:
            return survey.problems(project, dependency, gitlinks)
        except EnvironmentFault as fault:
            return [survey.Problem("unknown", f"{fault.cause}. {fault.remedy}")]

    found = process.in_parallel(examine, chosen, 2 * process.cores())
    rows = [
        (each, problems[0].state if problems else "ok", problems)
        for each, problems in zip(chosen, found, strict=True)
    ]
    if as_json:
        listed = [
            {
                "name": each.name,
                **options.pin_fields(each.pin),
                "state": state,
                "problems": [one.detail for one in problems],
            }
            for each, state, problems in rows
        ]
        options.print_json({"format": 1, "ok": not any(found), "dependencies": listed})
    else:
        console.table(
            [
                [each.name, each.pin.label, state, "; ".join(one.detail for one in problems)]
                for each, state, problems in rows
            ]
        )
    if any(state == "unknown" for _, state, _ in rows):
        return EnvironmentFault.exit_code
    if any(found):
        console.note(
            "`gpuvendor sync` makes the tree match the manifests; `gpuvendor patch NAME` keeps edits."
        )
    return int(any(found))
