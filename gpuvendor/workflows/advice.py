"""What to run after a bump. Each command keeps the cells and gates that the bump was asked for."""

import shlex

from gpuvendor.trials.scope import Scope
from gpuvendor.verdict.model import Advice, Report


def _options(scope: Scope) -> list[str]:
    cells = [word for cell in scope.cells for word in ("--cell", cell)]
    return cells + (["--require", scope.require] if scope.require else [])


def after_bump(report: Report, scope: Scope, *, dry_run: bool) -> tuple[Advice, ...]:
    """A bad release says nothing of the ones before it or after it, so the search is offered for any."""
    if report.applied or report.partial or len(report.changes) != 1:
        return ()
    [change] = report.changes
    bump = ["gpuvendor", "bump", change.name]
    if report.verdict == "unsafe" and change.new.version:
        argv = [*bump, "--newest-safe", *_options(scope), *["--dry-run"] * dry_run]
        return (Advice(f"find the newest release of {change.name} that is safe", shlex.join(argv)),)
    if report.verdict == "safe":
        argv = [*bump, "--to", change.new.version or change.new.commit or "", *_options(scope)]
        return (Advice("move the pin", shlex.join(argv)),)
    return ()
