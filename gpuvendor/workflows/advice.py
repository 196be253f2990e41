"""What to run after a bump. Each command keeps the cells and gates that the bump was asked for."""

import shlex

from gpuvendor.trials.scope import Scope
from gpuvendor.verdict.model import Advice, Change, Report


def _options(scope: Scope) -> list[str]:
    cells = [word for cell in scope.cells for word in ("--cell", cell)]
    return cells + (["--require", scope.require] if scope.require else [])


def _ref(change: Change) -> str:
    """An image's tag may name another image than it did."""
    new = change.new
    is_pushed_again = new.digest and new.version == change.old.version
    return f"{new.version}@{new.digest}" if is_pushed_again else new.version or new.commit or ""


def after_bump(report: Report, scope: Scope, group: str | None, *, dry_run: bool) -> tuple[Advice, ...]:
    """A bad release says nothing of the ones before it or after it, so the search is offered for any."""
    if report.applied or report.partial or not report.changes or (len(report.changes) > 1 and not group):
        return ()
    change = report.changes[0]
    bump = ["gpuvendor", "bump", *(["--group", group] if group else [change.name])]
    if report.verdict == "unsafe" and change.new.version:
        argv = [*bump, "--newest-safe", *_options(scope), *["--dry-run"] * dry_run]
        what = f"set of the group {group}" if group else f"release of {change.name}"
        return (Advice(f"find the newest {what} that is safe", shlex.join(argv)),)
    if report.verdict == "safe":
        refs = (
            [f"--to={each.name}={_ref(each)}" for each in report.changes] if group else ["--to", _ref(change)]
        )
        return (
            Advice(
                "move the pins" if group else "move the pin", shlex.join([*bump, *refs, *_options(scope)])
            ),
        )
    return ()
