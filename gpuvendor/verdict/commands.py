"""The case that stands for a project's command, where the cases that it declares do not tell how it ended."""

from collections.abc import Sequence

from msgspec.structs import replace

from gpuvendor.verdict import names
from gpuvendor.verdict.noise import Expected
from gpuvendor.verdict.results import COMMAND, CRASH, HANG, Run, Stop


def _completed(run: Run) -> Run:
    command = run.command
    if not command:
        return run
    if not run.has_result_file:
        return replace(run, cases={COMMAND: command})
    is_explained = run.has_failed_case and command.kind not in (CRASH, HANG)
    if command.outcome == "passed" or is_explained:
        return run
    ending = command.detail.partition("\n")[0]
    return replace(run, cases=run.cases | {COMMAND: command}, stop=run.stop or Stop("ending", ending))


def comparable(sides: Sequence[Sequence[Run]], expect: Expected) -> list[list[Run]]:
    """The runs as the rules take them: with the command's own case, and with one name for each case."""
    return names.matched([[_completed(run) for run in runs] for runs in sides], expect)
