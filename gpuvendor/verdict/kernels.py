"""Rule 9: a changed kernel must run, and is timed. One whose code and launches are the same needs neither."""

from collections.abc import Collection, Iterator, Sequence

import msgspec
from msgspec.structs import replace

from gpuvendor.verdict import kernel_names, launches, perf, static
from gpuvendor.verdict.cases import Judged
from gpuvendor.verdict.codes import Code
from gpuvendor.verdict.graph import Form
from gpuvendor.verdict.launches import NEW, OLD, Comparison
from gpuvendor.verdict.model import EVIDENCE, KernelChange, KernelCounts, Measure, Status
from gpuvendor.verdict.plan import Rules
from gpuvendor.verdict.reach import Reach
from gpuvendor.verdict.results import Kernel, Launches, Recording, Run, TargetResult

UNRECORDED, UNREAD = "kernel/(not recorded)", "kernel/(not read)"
EXPLAINED = 5  # kernels of a slow case, whose instructions are given with it


def _own(reach: Reach) -> list[Kernel]:
    """The build's kernels, without those that come only from a pin's own sources or static libraries."""
    graph, kernels = reach.build, reach.side.build.artifacts.kernels

    def is_upstreams(path: str) -> bool:
        named = graph.named([path])
        if any(graph.is_the_pins(graph.files[file]) for file in named):
            return True
        inputs = (graph.files[file] for file in graph.behind(named))
        sources = [file for file in inputs if file.form is Form.SOURCE]
        return any(map(reach.pin_files, sources)) and not any(map(reach.is_projects, sources))

    upstreams = set(filter(is_upstreams, {path for kernel in kernels for path in kernel.objects}))
    return [kernel for kernel in kernels if not kernel.objects or not upstreams.issuperset(kernel.objects)]


def _differing(old: Sequence[Kernel], new: Sequence[Kernel]) -> set[tuple[str, str]]:
    """By name and architecture. A kernel that does nothing at either pin has not changed."""
    working_before, working_now = (
        {(kernel.name, kernel.arch) for kernel in side if not kernel.is_empty} for side in (old, new)
    )
    found = set()
    for change in static.changes(old, new):
        before, now = (change.old_name or change.name, change.arch), (change.name, change.arch)
        if not change.identical and (before in working_before or now in working_now):
            found.add(now)
    return found


def own_and_changed(reaches: Sequence[Reach], archs: Sequence[str] | None) -> dict[str, bool]:
    """The project's kernels at the new pin, and whether each has changed.

    `archs` are those that the GPU runs, in the order in which it prefers them. With None, any counts.
    """
    differing = _differing(*(reach.side.build.artifacts.kernels for reach in reaches))
    built: dict[str, list[str]] = {}
    for kernel in _own(reaches[NEW]):
        built.setdefault(kernel.name, []).append(kernel.arch)
    if archs is not None:
        usable = {name: [arch for arch in archs if arch in built[name]][:1] for name in built}
        built = {name: preferred for name, preferred in usable.items() if preferred}
    return {name: any((name, arch) in differing for arch in built[name]) for name in built}


def launched(side: TargetResult) -> set[str]:
    runs = side.recording.runs if side.recording else ()
    return {name for run in runs if run.launches for name in run.launches.kernels}


def _cases_run(run: Run) -> int:
    return len(run.cases) + len(run.inner)


def _tests_that_can_pass(side: TargetResult) -> int:
    runs = side.checks["smoke"].runs if "smoke" in side.checks else ()
    if not runs:
        return 0
    results = [run.inner | run.cases for run in runs]
    passed = {
        case for found in results for case, result in found.items() if result.outcome in ("passed", "flaky")
    }
    return len(passed & results[0].keys()) + runs[0].tally.passed


def gap(side: TargetResult) -> dict[str, str] | None:
    """Why a side's record may lack some launches, if it may."""
    assert side.recording
    if side.recording.obstacle:
        return {"cause": "obstacle", "why": side.recording.obstacle}
    if not side.recording.runs:
        return None
    first = side.recording.runs[0]
    assert first.launches and first.command
    if first.launches.error:
        return {"cause": "error", "why": first.launches.error}
    if side.recording.has_lost_variable:
        return {"cause": "variable", "why": ""}
    usual = [run for run in side.checks["smoke"].runs if run.is_whole] if "smoke" in side.checks else []
    if not usual or _cases_run(first) >= max(1, min(map(_cases_run, usual))):
        return None
    ends_alike = any(run.command and run.command.kind == first.command.kind for run in usual)
    if ends_alike and not _cases_run(usual[0]):
        return None
    return {"cause": "cut short", "why": first.command.detail}


def judge_coverage(reaches: Sequence[Reach], launched_in_cell: Collection[str]) -> Iterator[Judged]:
    """Each changed function of which the tests launched no instantiation."""
    new = reaches[NEW].side
    assert new.recording
    if not new.recording.has_all_tests or len(reaches) == 1:
        return
    facts = gap(new)
    has_record = bool(launched(new) if facts else new.recording.runs)
    changed = [
        name for name, is_changed in own_and_changed(reaches, new.recording.archs).items() if is_changed
    ]
    if changed and not new.recording.is_timed and facts:
        yield Judged(UNRECORDED, "warning", Code.LAUNCHES_NOT_RECORDED, facts)
    if not has_record:
        return
    if why := new.build.artifacts.unread or reaches[OLD].side.build.artifacts.unread:
        yield Judged(UNREAD, "undecided", Code.KERNELS_NOT_READ, {"why": why})
        return
    ran = set(map(kernel_names.qualified_function, launched_in_cell))
    idle: dict[str, list[str]] = {}
    for name in changed:
        if (function := kernel_names.qualified_function(name)) not in ran:
            idle.setdefault(function, []).append(name)
    for function, names in idle.items():
        about = {"function": function, "count": len(names)}
        yield Judged(
            f"kernel/{kernel_names.function(function)}", "undecided", Code.KERNEL_NOT_LAUNCHED, about
        )


def compare(sides: Sequence[TargetResult], runs: Sequence[Sequence[Run]], rules: Rules) -> Comparison:
    """The cases are settled by the first batch, so that later runs are measured as the earlier were."""
    first = [[run.launches or Launches() for run in recorded[: perf.BATCH]] for recorded in runs]
    if len(sides) == 1:
        return launches.alone(first[NEW])
    has_same_tests = _tests_that_can_pass(sides[OLD]) == _tests_that_can_pass(sides[NEW])
    return launches.compare(*first, memory_limit=rules.limits["memory"], has_same_tests=has_same_tests)


def measured(run: Run, comparison: Comparison, side: int) -> Run:
    """A recorded run as the perf gate takes it. How its tests went is no part of that."""
    return Run(comparison.results(run.launches or Launches(), side), wanted=run.wanted, batch=run.batch)


def _recordings(sides: Sequence[TargetResult]) -> list[Recording]:
    return [side.recording or Recording() for side in sides]


def judge_times(sides: Sequence[TargetResult], rules: Rules) -> tuple[list[Judged], Comparison]:
    """The perf gate of a target that has only smoke tests. It has no finding if they launch nothing."""
    found = []
    if facts := next(filter(None, map(gap, reversed(sides))), None):
        found.append(Judged(UNRECORDED, "not-run", Code.LAUNCHES_NOT_RECORDED, facts))
    runs = [recording.runs for recording in _recordings(sides)]
    if not all(runs):
        return found or [Judged("", "not-run", Code.NOT_TIMED)], Comparison()
    comparison = compare(sides, runs, rules)
    numbers = (OLD, NEW)[-len(sides) :]
    timed = [[measured(run, comparison, side) for run in runs[side]] for side in numbers]
    for judged in perf.judge(timed, rules):
        is_slow = judged.status in ("regressed", "undecided") and judged.case in comparison.cases
        found.append(_explained(judged, comparison.cases[judged.case], sides) if is_slow else judged)
    if len(sides) == 1:
        return found, comparison
    if launched(sides[OLD]) and not launched(sides[NEW]) and not facts:
        found.append(Judged("kernel/(all)", "undecided", Code.NO_MORE_LAUNCHES))
    elif launched(sides[NEW]):
        found += _memory_within_gate(runs, comparison, rules)
        if not any(judged.status in EVIDENCE for judged in found):
            found.append(Judged("", "passed", Code.KERNELS_COMPARED))
    return found, comparison


def blocks(sides: Sequence[TargetResult], rules: Rules) -> bool:
    if not _recordings(sides)[NEW].is_timed:
        return False
    found, _ = judge_times(sides, rules)
    return any(judged.status == "regressed" and not rules.excuse(judged.case) for judged in found)


def _memory_within_gate(
    runs: Sequence[Sequence[Run]], comparison: Comparison, rules: Rules
) -> Iterator[Judged]:
    if comparison.has_memory_grown:
        return
    old, new = ((side[0].launches or Launches()).memory for side in runs)
    ratio = max(new, perf.FLOORS["memory"]) / max(old, perf.FLOORS["memory"])
    status: Status = "passed" if ratio <= rules.limits["memory"] else "skipped"
    measure = Measure("memory", old, new, ratio, limit=rules.limits["memory"], pairs=1)
    yield Judged(launches.MEMORY, status, Code.WITHIN_GATE, measure=measure)


def _explained(judged: Judged, case: launches.Case, sides: Sequence[TargetResult]) -> Judged:
    """A slow case, with what changed in its kernels."""
    described = [
        [kernel for kernel in recording.described if kernel.name in case.names(side)]
        for side, recording in zip((OLD, NEW), _recordings(sides), strict=True)
    ]
    changes: list[KernelChange] = [change for change in static.changes(*described) if not change.identical]
    first_runs = [recording.runs[0].launches or Launches() for recording in _recordings(sides)]
    counts = [
        sum(work.launches for work in case.work(run, side).values())
        for side, run in zip((OLD, NEW), first_runs, strict=True)
    ]
    return judged.instead(
        judged.status, judged.code, kernels=msgspec.to_builtins(changes[:EXPLAINED]), launches=counts
    )


def counts(
    reaches: Sequence[Reach], launched_in_cell: Collection[str], comparison: Comparison | None
) -> KernelCounts:
    recording = reaches[NEW].side.recording
    has_runs = bool(launched_in_cell or (recording and recording.runs))
    is_read = len(reaches) > 1 and not any(reach.side.build.artifacts.unread for reach in reaches)
    own = own_and_changed(reaches, recording.archs if recording else None) if is_read else {}
    changed = {name for name, is_changed in own.items() if is_changed}
    found = KernelCounts(
        len(own), len(changed), len(changed.intersection(launched_in_cell)) if has_runs else None
    )
    if not comparison:
        return found
    timed = {name for case in comparison.cases.values() for name in case.names(NEW)}
    proved, short, unmatched = (
        {name for match in matches for name in match.new} - timed
        for matches in (comparison.proved, comparison.short, comparison.unmatched)
    )
    return replace(found, proved=len(proved), timed=len(timed), short=len(short), unmatched=len(unmatched))
