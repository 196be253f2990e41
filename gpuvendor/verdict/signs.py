"""Rule 5: trouble at the new pin that no case shows, but that an exit code or a report declares.

A sign counts if every run at the new pin shows it more than any run at the old, so what merely varies from
run to run is overlooked, given enough runs.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

from gpuvendor.verdict import cases, noise
from gpuvendor.verdict.cases import Judged
from gpuvendor.verdict.codes import Code
from gpuvendor.verdict.graph import NO_PARENT, Form, Process
from gpuvendor.verdict.model import Status
from gpuvendor.verdict.noise import Expected
from gpuvendor.verdict.reach import Reach
from gpuvendor.verdict.results import COMMAND, Result, Run

# More runs may show these to be chance.
CODES = (
    Code.SANITIZER,
    Code.FAILURE_PRINTED,
    Code.PROGRAM_FAILS,
    Code.OTHER_EXIT_CODE,
    Code.UNREPORTED_FAILURE,
    Code.FEWER_TESTS,
)


def _failing(runs: Sequence[Run]) -> set[str]:
    results = (item for run in runs for item in run.cases.items())
    return {case for case, result in results if result.outcome in ("failed", "flaky")}


def sanitizer(old: Sequence[Run], new: Sequence[Run], expect: Expected) -> Iterator[Judged]:
    """A report that the old pin never gave. One run is enough, since a race does not show every time."""
    before = ["\n".join(run.reports) for run in old]
    after = ["\n".join(run.reports) for run in new]
    report = noise.ever_new(before, after, expect)
    if not report and (more := noise.difference(before, after, expect, values=False, lost_lines=False)):
        report = more.line
    if report:
        command = next(run.command for run in new if run.reports and run.command)
        has_failed = all(run.reports and run.command and run.command.outcome == "failed" for run in new)
        status: Status = "regressed" if has_failed else "undecided"
        yield Judged(COMMAND, status, Code.SANITIZER, {"report": report}, command.log)


def printed(old: Sequence[Run], new: Sequence[Run], expect: Expected) -> Iterator[Judged]:
    """A line that tells of a failure, at the new pin only, from a case or a command that passed."""

    def outputs(case: str, runs: Sequence[Run]) -> list[str]:
        results = (run.cases.get(case) for run in runs)
        return [result.output for result in results if result and result.outcome == "passed"]

    texts = {
        case: (outputs(case, old), outputs(case, new))
        for case, result in new[0].cases.items()
        if result.output and case != COMMAND
    }
    before, after = [run.alarms for run in old], [run.alarms for run in new]
    # Beside a case that fails at both pins, the runner's own lines change their words but not their number.
    has_more_lines = min(len(text.splitlines()) for text in after) > max(
        len(text.splitlines()) for text in before
    )
    if not _failing(new) or (_failing(new) <= _failing(old) and has_more_lines):
        texts[COMMAND] = before, after
    for case, (before, after) in texts.items():
        if before and after and (found := noise.difference(before, after, expect, lost_lines=False)):
            yield Judged(case, "undecided", Code.FAILURE_PRINTED, {"line": found.line})


def inner_cases(old: Sequence[Run], new: Sequence[Run]) -> Iterator[Judged]:
    """A case that a runner wrote down beside the result file, which always passed and now never does."""

    def has_passed(case: str, run: Run) -> bool:
        return case in run.inner and run.inner[case].outcome == "passed"

    has_new_failure = bool(_failing(new) - _failing(old))  # which `gate.ignore` may know by another name
    for case, before in old[0].inner.items():
        if all(has_passed(case, run) for run in old) and not any(has_passed(case, run) for run in new):
            judged = cases.judge(case, before, new[0].inner.get(case))
            if judged.status != "regressed":
                yield judged
            elif not has_new_failure:
                yield judged.instead("undecided", Code.UNREPORTED_FAILURE)


def tallies(old: Sequence[Run], new: Sequence[Run]) -> Iterator[Judged]:
    before, after = min(run.tally.passed for run in old), max(run.tally.passed for run in new)
    if after < before:
        yield Judged(COMMAND, "undecided", Code.FEWER_TESTS, {"old": before, "new": after})


def exit_code(old: Sequence[Run], new: Sequence[Run]) -> Iterator[Judged]:
    """The same cases fail, and yet the command ends in another way."""

    def endings(runs: Sequence[Run]) -> set[str]:
        return {run.command.kind for run in runs if run.command}

    if _failing(old) == _failing(new) and all(endings(new)) and endings(new).isdisjoint(endings(old)):
        yield Judged(COMMAND, "undecided", Code.OTHER_EXIT_CODE, {"ending": min(endings(new))})


def _test_programs(reach: Reach, *, trust_runners: bool) -> list[list[Process]]:
    """For each run, the programs that ran a pin's code and that no other such program answers for.

    One that a test starts is the test's business. With `trust_runners`, so is one that is started by
    whatever wrote the results.
    """
    graph = reach.side.checks["smoke"].graph
    derived = set(graph.named(reach.derived(reach.side.pins, through_pipes=False)))

    def answers(process: Process) -> bool:
        return not derived.isdisjoint(process.reads) or (trust_runners and process.wrote_results)

    runs: dict[int, list[Process]] = {process.command: [] for process in graph.processes}
    for process in graph.processes:
        if not derived.isdisjoint(process.reads) and not any(map(answers, graph.ancestors(process))):
            runs[process.command].append(process)
    return list(runs.values())


def _bad_endings(programs: Sequence[Process]) -> Counter[tuple[str, int | None]]:
    """Without the endings that are declared already: the command's own, and those of runners."""
    hidden = (process for process in programs if process.parent != NO_PARENT and not process.wrote_results)
    return Counter((process.name, process.code) for process in hidden if process.code != 0)


def programs(reaches: Sequence[Reach], old: Sequence[Run], new: Sequence[Run]) -> Iterator[Judged]:
    """A program that ends badly at the new pin only, where a pipe or a script hides its exit code."""
    if COMMAND in _failing(new) - _failing(old):
        return
    # Where the same cases fail, a change in their programs' exit codes is more than the runner has said.
    trust_runners = not _failing(new) or _failing(new) != _failing(old)
    before, after = (
        [*map(_bad_endings, _test_programs(reach, trust_runners=trust_runners))] for reach in reaches
    )
    if not before or not after:
        return
    for ending in after[0]:
        most_before, fewest_after = max(run[ending] for run in before), min(run[ending] for run in after)
        if fewest_after > most_before:
            facts = {"program": ending[0], "exit": ending[1], "old": most_before, "new": fewest_after}
            yield Judged(COMMAND, "undecided", Code.PROGRAM_FAILS, facts)
            return


def no_program_passed(reach: Reach, runs: Sequence[Run]) -> Iterator[Judged]:
    """The command ended well, as under `| tee`, but every program in it that ran a pin's code ended badly."""
    first = runs[0]
    if first.cases.get(COMMAND, Result("failed")).outcome != "passed" or first.inner:
        return
    ran = [process for run in _test_programs(reach, trust_runners=False) for process in run]
    if ran and all(process.code != 0 for process in ran):
        yield Judged(
            COMMAND, "undecided", Code.NO_PROGRAM_PASSED, {"program": ran[0].name, "exit": ran[0].code}
        )


def _own_programs_run(reach: Reach) -> list[int]:
    """For each run, how many times it ran a program that was built from a source of the project."""
    graph = reach.side.checks["smoke"].graph

    def is_own(program: int) -> bool:
        made_from = reach.build.behind(reach.build.named([graph.files[program].path]))
        files = (reach.build.files[file] for file in made_from)
        return any(file.form is Form.SOURCE and reach.is_projects(file) for file in files)

    started = {process.program for process in graph.processes}
    own = {program for program in started if program is not None and is_own(program)}
    counts = dict.fromkeys((process.command for process in graph.processes), 0)
    for process in graph.processes:
        counts[process.command] += process.program in own
    return list(counts.values())


def fewer_programs(reaches: Sequence[Reach], new: Sequence[Run]) -> Iterator[Judged]:
    """Where no runner declares cases, each run of one of the project's programs stands for a test."""
    if any(run.has_result_file or run.inner for run in new) or _failing(new):
        return
    before, after = map(_own_programs_run, reaches)
    if before and after and max(after) < min(before):
        yield Judged(COMMAND, "undecided", Code.FEWER_TESTS, {"old": min(before), "new": max(after)})


def judge(reaches: Sequence[Reach], old: Sequence[Run], new: Sequence[Run], expect: Expected) -> list[Judged]:
    """The signs in the smoke tests of a project's own command. Each case has its most telling one."""
    found: dict[str, Judged] = {}
    has_other_failure = any(run.has_other_failure for run in (*old, *new))
    for judged in (
        *sanitizer(old, new, expect),
        *inner_cases(old, new),
        *programs(reaches, old, new),
        *exit_code(old, new),
        *tallies(old, new),
        *fewer_programs(reaches, new),
        *printed(old, new, expect),
        *no_program_passed(reaches[-1], new),
    ):
        may_be_about_another = (
            has_other_failure and judged.case == COMMAND and judged.code is not Code.SANITIZER
        )
        if not may_be_about_another:
            found.setdefault(judged.case, judged)
    return list(found.values())
