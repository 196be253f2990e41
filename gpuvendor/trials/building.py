"""Building every side of every target, within the machine's cores and memory."""

import functools
import re
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import proclimits
from msgspec.structs import replace

from gpuvendor import targets
from gpuvendor.analysis import build_errors
from gpuvendor.config.settings import Cell, Settings, Target
from gpuvendor.environments.run import RunEnvironment
from gpuvendor.errors import EnvironmentFault, NotUpstream
from gpuvendor.provenance import downloads, graphs, observing
from gpuvendor.provenance.labels import printable
from gpuvendor.system import cache, console, process, trees
from gpuvendor.targets.base import Build, Builder, BuildRequest
from gpuvendor.targets.includes import Includes
from gpuvendor.trials import installing
from gpuvendor.trials.layout import Layout
from gpuvendor.trials.scope import Scope
from gpuvendor.trials.trial import Trial
from gpuvendor.verdict.results import CONFLICT, BuildResult, Diagnostic, Line, Result, TargetResult, UsedPin
from gpuvendor.worktree.materials import Material

GIB_PER_JOB = 2  # a compiler at work on cuDNN frontend or CUTLASS takes 1 to 2
JOBS_FOR_BOTH_SIDES = 8  # with fewer, the new side gains more by reusing the old side's objects
_ARCH = re.compile(r"(?<![^=,\[])((?:sm_|compute_)\d+[af]?|gfx\d\w+)(?![^,\]:])")
_PROBE = re.compile("CompilerId|CompilerABI|cmTC_")  # CMake tries the compiler with its default architecture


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
    scope: Scope,
) -> list[Builder]:
    """One builder for each trial. A move is first put to the quick check. Raises Missing."""
    cell = settings.cells[cell_name]
    target = _without_unavailable_downloads(trials, cell, settings.targets[target_name])
    stacks = installing.stacks(trials, cell_name, cell, target)
    requests = [
        BuildRequest(
            title=f"{target_name} in {cell_name}" + (f" with {trial.label}" if trial.moved else ""),
            cell_name=cell_name,
            cell=own.cell,
            toolchain=own.toolchain,
            target_name=target_name,
            target=target,
            used=own.used,
            layout=partial(Layout, trial, cell, target),
            packages=own.packages,
            reached=_within_reach(trial, cell, target),
        )
        for trial, own in zip(trials, stacks, strict=True)
    ]
    pairs = list(zip(requests, (own.conflict for own in stacks), strict=True))
    possible = [request for request, conflict in pairs if not conflict]
    kind = targets.of(target)
    if len(possible) == 2:
        check = kind.compile if scope.compile_only else kind.find_break
        if builds := check(possible, jobs(scope)):
            return [partial(_finished, built) for built in builds]
    builders = iter(kind.stage(stack, possible) if possible else ())
    return [
        partial(_uninstalled, request, conflict) if conflict else next(builders)
        for request, conflict in pairs
    ]


def _without_unavailable_downloads(trials: Sequence[Trial], cell: Cell, target: Target) -> Target:
    """Leave out a pin that does not move and cannot be fetched, if the build would download it for itself.

    The build may never take that branch. If it does, it reports the network's fault itself.
    """
    trial, build = trials[-1], target.build
    if not build or not (build.cmake or build.wheel or build.run):
        return target
    uses = list(target.uses)
    for name in target.uses:
        dependency = trial.pins.project.dependency(name)
        unfetched = Material(dependency, trees.Tree(Path(), {}))
        is_asked_for = name in trial.moved or name in cell.pins or unfetched.variable in repr(target)
        if is_asked_for or not downloads.is_downloaded(unfetched) or dependency.manifest.source.pypi:
            continue
        try:
            trial.material(name, cell)
        except (EnvironmentFault, NotUpstream) as failure:
            console.note(f"Leaving {name} to the build, which may not need it: {failure.cause}")
            uses.remove(name)
    return replace(target, uses=tuple(uses))


def _within_reach(trial: Trial, cell: Cell, target: Target) -> dict[str, Material]:
    """The pins that a target could read without naming them: those in its copy, and those that move."""
    kind = targets.of(target)
    if not kind.has_copy:
        return {}
    placed = [dependency.name for dependency in trial.checkout.project.select([]) if dependency.manifest.path]
    others = {name: trial.material(name, cell) for name in (*placed, *trial.moved) if name not in target.uses}
    return {name: material for name, material in others.items() if kind.can_reach(material)}


def _finished(built: Build, jobs: int) -> Build:
    return built


def _uninstalled(request: BuildRequest, conflict: str, jobs: int) -> Build:
    nowhere = str(cache.temporary())
    result = Result("failed", conflict, output=conflict, kind=CONFLICT)
    return Build(request, result, RunEnvironment(cwd=nowhere, env={}, paths={}, folder=nowhere))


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


def _errors(built: Build) -> tuple[Diagnostic, ...]:
    if built.has_succeeded or not built.environment.original:
        return ()
    side, index = built.environment, built.request.layout().index
    files = build_errors.Files.of(side, index)

    @functools.cache
    def includes() -> Includes:
        paths = {name: side.copy / name for name in index}
        starts = {}
        for pin in side.pins:
            is_in_copy = Path(pin.root).is_relative_to(side.copy)
            starts[pin.name] = str(Path(pin.root).relative_to(side.copy)) if is_in_copy else pin.name
            paths |= {f"{starts[pin.name]}/{name}": Path(pin.root, name) for name in pin.files}
        return Includes(paths, starts)

    @functools.cache
    def includer(source: str, header: str) -> Line:
        return Line(*includes().last_own_line(source, header))

    return build_errors.errors(built.result.output, files, includer)


def toolchain_versions(sides: Sequence[Build], built: Build) -> dict[str, str]:
    """Where the cell names no architecture, the project may choose its own, so its commands are asked."""
    versions = dict(built.request.toolchain.versions)
    if built.request.cell.arch or not built.environment.original or not versions.pop("arch", ""):
        return versions
    steps = (step for side in sides for step in side.history.trace.processes)
    commands = (step.argv for step in steps if not any(_PROBE.search(word) for word in step.argv))
    words = {word for argv in commands for word in argv}
    names = {name.replace("compute_", "sm_") for word in words for name in _ARCH.findall(word)}
    if names:
        versions["arch"] = " ".join(sorted(names, key=lambda name: (len(name), name)))
    return versions


def results(sides: Sequence[Build], edited: tuple[str, ...], *, is_old_unproved: bool) -> list[TargetResult]:
    """What the builds of one target showed. `edited` are the project's files that differ between them."""
    old, new = sides[0].request.pins, sides[-1].request.pins
    moved = [name for name in new if name in old and old[name].dependency is not new[name].dependency]
    changed = {name: trees.differences(old[name].tree.files, new[name].tree.files) for name in moved}
    same = (name for name in moved if old[name].dependency.pin == new[name].dependency.pin)
    held_back = {name for name in same if not new[name].tree.files}

    def used_pin(name: str, material: Material, request: BuildRequest) -> UsedPin:
        differing = changed.get(name, [])
        return UsedPin(
            label=material.dependency.pin.label,
            commit=material.dependency.pin.commit or "",
            swapped=material.swapped,
            moved=name in changed,
            is_named=name in request.used,
            is_held_back=name in held_back,
            changed={printable(file): graphs.form_of(file) for file in differing},
            absent=tuple(printable(file) for file in differing if file not in material.tree.files),
        )

    target = sides[0].request.target_name
    drawn = observing.build_graphs(
        target, [built.history for built in sides], [built.environment for built in sides]
    )
    return [
        TargetResult(
            build=BuildResult(built.result, built.artifacts, graph, _errors(built)),
            pins={name: used_pin(name, pin, built.request) for name, pin in built.request.pins.items()},
            edited=tuple(map(printable, edited)),
            is_unproved=is_old_unproved and built is sides[0],
            stack={**built.request.packages, **toolchain_versions(sides, built)},
        )
        for built, graph in zip(sides, drawn, strict=True)
    ]
