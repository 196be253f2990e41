"""`gpuvendor verify`."""

from typing import TYPE_CHECKING

import click

from gpuvendor.cli import options

if TYPE_CHECKING:
    from gpuvendor.trials.scope import Scope
    from gpuvendor.verdict.model import Report


@click.command("verify")
@click.option("--base", required=True, metavar="REV", help="The revision that has the old pins.")
@options.require
@options.reporting
@options.scoped
def command(base: str, scope: "Scope") -> "Report":
    """Judge whatever pins differ from a revision: the check for a pull request."""
    from gpuvendor.workflows import comparison, verify
    from gpuvendor.worktree import workspace

    project = workspace.for_reading()
    return comparison.answer(project, verify.question(project, base), scope)
