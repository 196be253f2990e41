"""Building every side of every target, within the machine's cores and memory."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

from gpuvendor.build import own, suite
from gpuvendor.build.base import Built, Order
from gpuvendor.config.project import Project
from gpuvendor.system import console, process
from gpuvendor.toolchains import Toolchain
from gpuvendor.trials.layout import Layout
from gpuvendor.trials.scope import Scope
from gpuvendor.trials.trial import Trial

GIB_PER_JOB = 2  # a compiler at work on cuDNN frontend or CUTLASS takes 1 to 2
JOBS_FOR_BOTH_SIDES = 8  # with fewer, the new side gains more by reusing the old side's objects


class Unit(NamedTuple):
    """One target in one cell, with an order for each trial."""

    orders: list[Order]
    builders: list[Callable[[int], Built]]


def jobs(scope: Scope) -> int:
    memory = scope.memory or os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return max(1, min(scope.jobs or process.cores(), int(memory / GIB_PER_JOB)))


def stage(
    stack: ExitStack,
    project: Project,
    trials: Sequence[Trial],
    cell_name: str,
    toolchain: Toolchain,
    target_name: str,
) -> Unit:
    cell, target = project.settings.cells[cell_name], project.settings.targets[target_name]
    orders = [
        Order(
            f"{target_name} in {cell_name}" + (f" with {trial.label}" if trial.moved else ""),
            *(cell_name, cell, toolchain, target_name, target),
            {name: trial.material(name, cell) for name in target.uses},
        )
        for trial in trials
    ]
    if target.suite:
        return Unit(orders, [partial(suite.build, order) for order in orders])
    sides = [(order, Layout(trial, cell, target)) for order, trial in zip(orders, trials, strict=True)]
    return Unit(orders, [scratch.build for scratch in own.stage(stack, project.root, sides)])


def build(units: Sequence[Unit], limit: int) -> list[list[Built]]:
    lanes = max(1, min(len(units), limit))
    share = limit // lanes

    def both(unit: Unit) -> list[Built]:
        together = len(unit.builders) if share >= JOBS_FOR_BOTH_SIDES else 1
        sides = process.in_parallel(lambda builder: builder(share // together), unit.builders, together)
        for order, built in zip(unit.orders, sides, strict=True):
            if built.cached and "build" in order.target.gates:
                console.note(f"Reusing the build of {order.title}")
        return sides

    return process.in_parallel(both, units, lanes)
