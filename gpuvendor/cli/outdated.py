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

    project = options.project()
    found = choice.newest_of(project, project.select(names))
    if as_json:
        listed = [
            {
                "name": each.dependency.name,
                "current": options.pin_fields(each.dependency.pin),
                "newest": each.pin and options.pin_fields(each.pin),
                "notes": each.notes,
                "group": each.dependency.manifest.policy.group,
                "error": each.failure and each.failure.cause,
            }
            for each in found
        ]
        options.print_json({"format": 1, "dependencies": listed})
    else:
        answers = [
            f"-> {each.pin.label}" if each.pin else "unknown" if each.failure else "up-to-date"
            for each in found
        ]
        console.table(
            [
                [each.dependency.name, each.dependency.pin.label, answer]
                for each, answer in zip(found, answers, strict=True)
            ]
        )
        for each in found:
            for note in each.notes:
                console.say(f"{each.dependency.name}: {note}")
    failures = [(each.dependency.name, each.failure) for each in found if each.failure]
    for name, failure in failures:
        console.note(f"error: {name}: {failure.cause}\n{failure.remedy}")
    return max((failure.exit_code for _, failure in failures), default=0)
