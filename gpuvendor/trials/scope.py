"""Which cells, targets and gates a run covers."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from gpuvendor import targets as kinds
from gpuvendor import toolchains
from gpuvendor.config import decode
from gpuvendor.config.settings import GATES, Cell, GateName, Settings, Target
from gpuvendor.errors import BadInput
from gpuvendor.toolchains.base import Fetchable, Missing
from gpuvendor.trials.trial import Trial


class Scope(NamedTuple):
    """What the command line asks for."""

    cells: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    cases: tuple[str, ...] = ()
    require: GateName | None = None
    skip_smoke: bool = False
    jobs: int | None = None
    memory: float | None = None  # GiB
    seed: int = 0
    sweep: float = 0.0  # seconds

    def gates(self, cell: Cell, target: Target) -> tuple[GateName, ...]:
        last = min(GATES.index(limit or GATES[-1]) for limit in (self.require, cell.require))
        return tuple(
            gate
            for gate in target.gates
            if GATES.index(gate) <= last and not (gate == "smoke" and self.skip_smoke)
        )

    def waived(self, cell: Cell, target: Target) -> tuple[GateName, ...]:
        """The gates that the project requires and this run leaves out."""
        return tuple(gate for gate in Scope().gates(cell, target) if gate not in self.gates(cell, target))


class Chosen(NamedTuple):
    # For each cell and target, the moved dependencies that it is built against.
    cells: dict[str, dict[str, tuple[str, ...]]]
    relevant: tuple[str, ...]  # every cell that has something to say
    left_out: dict[str, str]


def _check(names: Collection[str], known: Mapping[str, object], what: str) -> None:
    for name in names:
        if name not in known:
            raise BadInput(f"gpuvendor.yaml has no {what} named {name!r}", decode.suggest(name, known))


def covered(settings: Settings, name: str, trial: Trial) -> dict[str, tuple[str, ...]]:
    """The targets of a cell that the trial's moves bear on; with no moves, all of them."""
    cell, found = settings.cells[name], {}
    for target_name, target in settings.targets_in(name).items():
        moved = tuple(
            dependency
            for dependency, material in trial.moved.items()
            if dependency in target.uses
            and not trial.pins.is_overridden(dependency, cell)
            and kinds.of(target).can_use(cell, material)
        )
        if moved or name in trial.settings or not (trial.moved or trial.settings):
            found[target_name] = moved
    return found


def choose(settings: Settings, scope: Scope, trial: Trial) -> Chosen:
    _check(scope.cells, settings.cells, "cell")
    _check(scope.targets, settings.targets, "target")
    every = {name: covered(settings, name, trial) for name in settings.cells}
    cells, left_out = {}, {}
    for name, targets in every.items():
        asked = {target: moved for target, moved in targets.items() if target in (scope.targets or targets)}
        why = (
            ("" if name in scope.cells else "not asked for")
            if scope.cells
            else _absence(settings, name, asked, trial)
            if asked
            else "not asked for"
        )
        if not why:
            cells[name] = asked
        elif targets:
            left_out[name] = why
    return Chosen(cells, tuple(name for name, targets in every.items() if targets), left_out)


def _absence(settings: Settings, name: str, targets: Collection[str], trial: Trial) -> str:
    cell, project = settings.cells[name], trial.checkout.project
    if name in trial.settings:  # no other cell can speak for it
        return ""
    if cell.optional:
        return "optional; name it with --cell"
    used = (project.dependency(each).manifest for target in targets for each in settings.targets[target].uses)
    if any(each.is_environment and not each.source.pypi for each in used):  # it may bring the toolchain
        return ""
    try:
        toolchains.find(cell, fetch=False)
    except Missing as missing:
        return "" if isinstance(missing, Fetchable) else missing.cause
    return ""
