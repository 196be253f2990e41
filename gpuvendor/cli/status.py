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
    gitlinks = project.gitlinks()

    def explain_by_history(dependency: Dependency) -> str | None:
        from gpuvendor.worktree import history, lagging

        try:
            lag = lagging.find(project, dependency, gitlinks)
        except history.Unclear as unclear:
            return f"{unclear.cause}. {unclear.remedy}"
        return f"{lag}; `gpuvendor sync` brings {dependency.file} up to it" if lag else None

    def examine(dependency: Dependency) -> list[survey.Problem]:
        try:
            problems = survey.problems(project, dependency, gitlinks)
            disagrees = any(problem.state == "disagrees" for problem in problems)
            if disagrees and (explanation := explain_by_history(dependency)):
                return [survey.Problem("disagrees", explanation)]
            return problems
        except EnvironmentFault as fault:
            return [survey.Problem("unknown", f"{fault.cause}. {fault.remedy}")]

    found = process.in_parallel(examine, chosen, 2 * process.cores())
    states, listed, rows = set(), [], []
    for dependency, problems in zip(chosen, found, strict=True):
        name, pin = dependency.name, dependency.pin
        state = problems[0].state if problems else "ok"
        details = [problem.detail for problem in problems]
        states.add(state)
        listed.append({"name": name, **options.pin_fields(pin), "state": state, "problems": details})
        rows.append([name, pin.label, state, "; ".join(details)])
    if as_json:
        options.print_json({"format": 1, "ok": not any(found), "dependencies": listed})
    else:
        console.table(rows)
    if "unknown" in states:
        return EnvironmentFault.exit_code
    if not any(found):
        return 0
    console.note(
        "`gpuvendor sync` makes the tree and the manifests agree; `gpuvendor patch NAME` keeps edits."
    )
    return 1
