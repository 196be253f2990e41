"""`gpuvendor outdated`."""

import click

from gpuvendor.cli import options


@click.command("outdated")
@options.names
@options.as_json
@options.offline
def command(names: tuple[str, ...], as_json: bool) -> int:
    """List the newest version that each policy allows. An upstream that fails does not hide the others."""
    from gpuvendor.sources import choice
    from gpuvendor.system import console
    from gpuvendor.worktree import workspace

    project = workspace.at_true_pins()
    answers = choice.newest_of(project, project.select(names))
    if as_json:
        listed = [
            {
                "name": answer.dependency.name,
                "current": options.pin_fields(answer.dependency.pin),
                "newest": options.pin_fields(answer.pin) if answer.pin else None,
                "notes": answer.notes,
                "group": answer.dependency.manifest.policy.group,
                "error": answer.failure.cause if answer.failure else None,
            }
            for answer in answers
        ]
        options.print_json({"format": 1, "dependencies": listed})
    else:
        rows = []
        for answer in answers:
            newest = "unknown" if answer.failure else "up-to-date"
            if answer.pin:
                newest = f"-> {answer.pin.label}"
            rows.append([answer.dependency.name, answer.dependency.pin.label, newest])
        console.table(rows)
        for answer in answers:
            for note in answer.notes:
                console.say(f"{answer.dependency.name}: {note}")
    exit_code = 0
    for answer in answers:
        if failure := answer.failure:
            console.note(f"error: {answer.dependency.name}: {failure.cause}\n{failure.remedy}")
            exit_code = max(exit_code, failure.exit_code)
    return exit_code
