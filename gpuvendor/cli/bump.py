"""`gpuvendor bump`."""

from contextlib import nullcontext
from typing import Any

import click

from gpuvendor.cli import options


def _refs(names: tuple[str, ...], given: tuple[str, ...]) -> dict[str, str]:
    refs = {}
    for text in given:
        name, equals, ref = text.partition("=")
        if not equals or name not in names:
            name = names[0] if len(names) == 1 else ""
            ref = text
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
    if [every, bool(names), bool(request.group)].count(True) != 1:
        raise click.UsageError("Name a dependency, or give --all or --group.")
    if request.newest_safe and (len(names) > 1 or to or request.accept):
        raise click.UsageError("--newest-safe takes one name, --group or --all, and no --to or --accept.")
    if request.accept is not None and (every or not request.accept.strip()):
        raise click.UsageError("--accept takes a reason, and cannot be given for --all.")
    if request.dry_run and request.commit:
        raise click.UsageError("--dry-run changes nothing, so it cannot --commit.")
    if not request.dry_run and (scope.cases or scope.targets or request.swaps):
        raise click.UsageError("--case, --target and --with cannot move a pin; add --dry-run.")
    opened = nullcontext(workspace.for_reading()) if request.dry_run else workspace.for_writing()
    with opened as project:
        if request.group:
            names = tuple(groups.members(project, request.group))
        request = request._replace(to=_refs(names, to))
        if every:
            return bump.each_alone(project, request, scope)
        return bump.together(project, names, request, scope)
