"""`gpuvendor verify`."""

import click

from gpuvendor.cli import options


@click.command("verify")
@click.option("--base", required=True, metavar="REV", help="The revision that has the old pins.")
@options.require
@options.reporting
@options.scoped
def command(base: str, scope: "options.Scope") -> "options.Report":
    """Judge whatever pins differ from a revision: the check for a pull request."""
    from gpuvendor.workflows import comparison, verify

    project = options.project()
    return comparison.answer(project, verify.question(project, base), scope)
