"""Building every side of every target, within the machine's cores and memory."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial

import proclimits
from msgspec.structs import replace

from gpuvendor import targets
from gpuvendor.config.settings import Settings
from gpuvendor.provenance import sharing, strays, use
from gpuvendor.system import console, process, trees
from gpuvendor.targets.base import Build, Builder, BuildRequest
from gpuvendor.trials import installing
from gpuvendor.trials.layout import Layout
from gpuvendor.trials.scope import Scope
from gpuvendor.trials.trial import Trial
from gpuvendor.verdict.results import BuildResult, ProvenanceIssue, Result, TargetResult, UsedPin

CONFLICT = "the packages cannot be installed together"
GIB_PER_JOB = 2  # a compiler at work on cuDNN frontend or CUTLASS takes 1 to 2
JOBS_FOR_BOTH_SIDES = 8  # with fewer, the new side gains more by reusing the old side's objects


def jobs(scope: Scope) -> int:
    budget = proclimits.get_memory_budget()  # of the container or the Slurm job
    memory = scope.memory or (budget.limit if budget else proclimits.get_machine_memory_bytes() or 0) / 2**30
    return max(1, min(scope.jobs or process.cores(), int(memory / GIB_PER_JOB)))


def stage(
    stack: ExitStack,
    settings: Settings,
    trials: Sequence[Trial],
    cell_name: str,
    target_name: str,
) -> list[Builder]:
    """Raises Missing."""
    cell, target = settings.cells[cell_name], settings.targets[target_name]
    stacks = list(installing.stacks(trials, cell_name, cell, target))
    requests = [
        BuildRequest(
            f"{target_name} in {cell_name}" + (f" with {trial.label}" if trial.moved else ""),
            *(cell_name, own.cell, own.toolchain, target_name, target, own.used),
            partial(Layout, trial, cell, target),
            own.packages,
        )
        for trial, own in zip(trials, stacks, strict=True)
    ]
    pairs = list(zip(requests, (own.conflict for own in stacks), strict=True))
    possible = [request for request, conflict in pairs if not conflict]
    builders = iter(targets.of(target).stage(stack, possible) if possible else ())
    return [
        partial(_uninstalled, request, conflict) if conflict else next(builders)
        for request, conflict in pairs
    ]


def _uninstalled(request: BuildRequest, conflict: str, jobs: int) -> Build:
    detail = f"{CONFLICT}: {conflict}"
    return Build(request, BuildResult(Result("failed", detail, output=detail, kind="conflict")))


def build(staged: Sequence[Sequence[Builder]], limit: int) -> list[list[Build]]:
    lanes = max(1, min(len(staged), limit))
    share = limit // lanes

    def both(builders: Sequence[Builder]) -> list[Build]:
        together = len(builders) if share >= JOBS_FOR_BOTH_SIDES else 1
        sides = process.in_parallel(lambda builder: builder(share // together), builders, together)
        for built in sides:
            if built.cached and "build" in built.request.target.gates:
                console.note(f"Reusing the build of {built.request.title}")
        return sides

    return process.in_parallel(both, staged, lanes)


def results(sides: Sequence[Build], edited: tuple[str, ...]) -> list[TargetResult]:
    old, new = sides[0].request.used, sides[-1].request.used
    moved = {
        name: (old[name].tree.files, new[name].tree.files)
        for name in new
        if old[name].dependency is not new[name].dependency
    }
    changed = {name: tuple(trees.differences(*pair)) for name, pair in moved.items()}

    def pins(built: Build) -> dict[str, UsedPin]:
        return {
            name: UsedPin(each.dependency.pin.label, each.swapped, name in moved, changed.get(name, ()))
            for name, each in built.request.used.items()
        }

    def build(built: Build, other: Build) -> BuildResult:
        if not (side := built.environment):
            return built.result
        seen = built.steps.readers()
        uses = use.of(seen, side, other.environment.pins if other.environment else (), is_build=True)
        for name, libraries in built.prebuilt.items():
            uses[name] = uses[name]._replace(others=(*uses[name].others, *libraries))
        taken = [*strays.from_working_tree(seen, side), *strays.linked(seen, side)]
        if built.borrowed:
            left = (file for each in sides if each.environment for file in each.environment.left)
            taken += sharing.in_build(
                built.borrowed, side, sharing.noted(built.request.target_name, side, left)
            )
        issues = (*built.result.issues, *(ProvenanceIssue("", each) for each in taken))
        return replace(
            built.result,
            issues=issues,
            uses=uses,
            blind=built.steps.blind,
            settings=tuple(built.steps.settings),
        )

    pairs = zip(sides, reversed(sides), strict=True)
    return [
        TargetResult(build(built, other), pins(built), edited=edited, stack=_stack(built.request))
        for built, other in pairs
    ]


def _stack(request: BuildRequest) -> dict[str, str]:
    return {**request.packages, **request.toolchain.versions}
