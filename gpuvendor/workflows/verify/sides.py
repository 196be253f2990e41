"""The two trials of `verify`. In each cell the old side has what the base had there, where it had it."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from gpuvendor.config.project import Dependency, Project
from gpuvendor.config.settings import Cell
from gpuvendor.trials.checkout import Checkout
from gpuvendor.trials.trial import Pins, Trial, resolve
from gpuvendor.workflows.verify.difference import Difference
from gpuvendor.worktree.materials import Material
from gpuvendor.worktree.stated import Stated, same_files

Pair = tuple[Material, Material]
_COMPILING = ("cxx", "cuda", "flags", "python")


class Plan(NamedTuple):
    moves: dict[tuple[str, str], Pair]  # by dependency and cell
    shown: dict[str, Pair]  # the move that the report leads with: the manifest's, or else the first cell's
    notes: list[str]
    unjudged: list[str]  # dependencies whose manifest's move no cell tries, since each has its own pin
    cells: dict[str, Cell]  # those whose compilers or flags have changed, as the base had them


def plan(project: Project, differences: Mapping[str, Difference], earlier: Mapping[str, Cell]) -> Plan:
    """What moves in each cell. `earlier` has the cells as they were at the base."""
    result = Plan(moves={}, shown={}, notes=[], unjudged=[], cells={})
    for name, cell in project.settings.cells.items():
        if earlier[name].backend == cell.backend and project.settings.targets_in(name):
            _add_compiler_changes(result, name, earlier[name], cell)
    for name, difference in differences.items():
        _add_moves(result, project, name, difference, earlier)
    return result


def _add_compiler_changes(result: Plan, name: str, before: Cell, cell: Cell) -> None:
    old_cell = replace(cell, cxx=before.cxx, cuda=before.cuda, flags=before.flags, python=before.python)
    if old_cell == cell:
        return
    result.cells[name] = old_cell
    for key in _COMPILING:
        old, new = _shown(getattr(old_cell, key)), _shown(getattr(cell, key))
        if old != new:
            result.notes.append(f"in the cell {name}, `{key}` goes from {old} to {new}")


def _add_moves(
    result: Plan, project: Project, name: str, difference: Difference, earlier: Mapping[str, Cell]
) -> None:
    """A cell that pins the dependency has a move of its own. The others have the manifest's."""
    manifest_move = None
    if difference.moved:
        manifest_move = difference.old_material(project), difference.new.material(project)
        result.shown[name] = manifest_move
    judged = []
    for cell_name, cell in project.settings.cells.items():
        was, now = earlier[cell_name].pins.get(name), cell.pins.get(name)
        is_used = any(name in target.uses for target in project.settings.targets_in(cell_name).values())
        is_pinned_by_cell = now or (was and is_used)
        move = _in_cell(project, difference, was, now) if is_pinned_by_cell else manifest_move
        if not move:
            continue
        result.moves[name, cell_name] = move
        if is_used:
            judged.append(move)
        if move is not manifest_move:
            old, new = (material.dependency.pin.label for material in move)
            result.notes.append(f"in the cell {cell_name}, {name} goes from {old} to {new}")
            result.shown.setdefault(name, move)
    if manifest_move and judged and not any(move is manifest_move for move in judged):
        result.unjudged.append(name)


def _shown(value: str | tuple[str, ...] | None) -> str:
    return (" ".join(value) if isinstance(value, tuple) else value) or "none"


def _in_cell(project: Project, found: Difference, was: str | None, now: str | None) -> Pair | None:
    if was == now and found.old.recipe == found.new.recipe:
        return None
    old, new = (
        side.at(resolve(project, side.dependency, ref)) if ref else side
        for side, ref in ((found.old, was), (found.new, now))
    )
    return None if same_files(old, new) else (old.material(project), new.material(project))


class Held(Pins):
    """What is the same on both sides. A pin may move in one cell and be held in another."""

    def __init__(self, project: Project, plan: Plan) -> None:
        super().__init__(project)
        self.plan = plan

    def move(self, name: str, cell: Cell) -> Pair | None:
        cells = self.project.settings.cells
        # Two cells may be equal today and have differed at the base. The default cell is made on each use.
        cell_name = next((key for key in cells if cells[key] is cell), next(iter(cells)))
        return self.plan.moves.get((name, cell_name))

    def is_overridden(self, name: str, cell: Cell) -> bool:
        return not self.move(name, cell)


def _added(old: Cell, new: Cell) -> tuple[str, ...]:
    """The names of the compilers that changed, and the flags that are new."""
    keys = (key for key in ("cxx", "cuda") if getattr(old, key) != getattr(new, key))
    return *keys, *(flag for flag in new.flags if flag not in old.flags)


class New(Trial):
    def __init__(self, held: Held, checkout: Checkout) -> None:
        super().__init__(held, checkout, {name: new for name, (_, new) in held.plan.shown.items()})
        self.held = held
        cells = held.project.settings.cells
        self.settings = {name: _added(then, cells[name]) for name, then in held.plan.cells.items()}

    def material(self, name: str, cell: Cell) -> Material:
        if move := self.held.move(name, cell):
            return move[1]
        return self.held.material(name, cell)


class Old(Trial):
    def __init__(self, held: Held, checkout: Checkout, removed: Mapping[str, Stated]) -> None:
        super().__init__(held, checkout, {name: old for name, (old, _) in held.plan.shown.items()})
        self.held = held
        self.removed = removed

    def cell(self, name: str, cell: Cell) -> Cell:
        return self.held.plan.cells.get(name, cell)

    def material(self, name: str, cell: Cell) -> Material:
        """A dependency goes where the base had it, or tests would fail here and hide a regression."""
        if move := self.held.move(name, cell):
            return move[0]
        if name in self.removed:
            return self.removed[name].material(self.checkout.project)
        material = self.held.material(name, cell)
        earlier = self.checkout.stated.get(name, material.dependency)
        keys = ("vendor", "path", "also_pinned_in")
        placed = material.dependency.changed(**{key: getattr(earlier.manifest, key) for key in keys})
        if placed == material.dependency:
            return material  # a pin that did not move must be the same object on both sides
        return material._replace(dependency=Dependency(name, earlier.file, placed.manifest))
