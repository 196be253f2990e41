"""`gpuvendor bump`."""

from contextlib import nullcontext
from typing import Any

import click

from gpuvendor.cli import options


def _refs(names: tuple[str, ...], given: tuple[str, ...]) -> dict[str, str]:
    refs = {}
    for text in given:
        name, named, ref = text.partition("=")
        if not (named and name in names):
            name, ref = names[0] if len(names) == 1 else "", text
        if not name or not ref or name in refs:
            raise click.UsageError("Give one --to REF for one name, or --to NAME=REF for each of several.")
        refs[name] = ref
    return refs


@click.command("bump")
@options.names
@click.option("--to", multiple=True, metavar="REF", help="A version, tag, branch or commit; or NAME=REF.")
@click.option("--all", "every", is_flag=True, help="Judge each dependency alone.")
@click.option(
    "--group", metavar="NAME", help="Move those with this policy.group, to the newest set that fits."
)
@click.option("--newest-safe", is_flag=True, help="Take the newest release that passes.")
@click.option("--dry-run", is_flag=True, help="Judge, and change nothing.")
@click.option("--commit", is_flag=True, help="Commit the move, and your changes that it was judged with.")
@click.option("--accept", metavar="REASON", help="Move the pin whatever the verdict, and record why.")
@options.comparing
def command(
    names: tuple[str, ...], to: tuple[str, ...], every: bool, scope: "options.Scope", **asked: Any
) -> "options.Report":
    """Judge a move to newer versions, together, and if it is safe apply and stage it."""
    from gpuvendor.sources import groups
    from gpuvendor.workflows import bump
    from gpuvendor.worktree import workspace

    request = bump.Request(**asked)
    refusals = {
        "Name a dependency, or give --all or --group.": every + bool(names) + bool(request.group) != 1,
        "--newest-safe takes one name, --group or --all, and no --to or --accept.": request.newest_safe
        and (len(names) > 1 or to or request.accept),
        "--accept takes a reason, and cannot be given for --all.": request.accept is not None
        and (every or not request.accept.strip()),
        "--dry-run changes nothing, so it cannot --commit.": request.dry_run and request.commit,
        "--case, --target and --with cannot move a pin; add --dry-run.": not request.dry_run
        and (scope.cases or scope.targets or request.swaps),
    }
    if refusal := next((text for text, applies in refusals.items() if applies), None):
        raise click.UsageError(refusal)
    with nullcontext(workspace.for_reading()) if request.dry_run else workspace.for_writing() as project:
        names = tuple(groups.members(project, request.group)) if request.group else names
        request = request._replace(to=_refs(names, to))
        return (
            bump.each_alone(project, request, scope)
            if every
            else bump.together(project, names, request, scope)
        )
