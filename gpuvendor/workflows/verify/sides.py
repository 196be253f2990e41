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
_COMPILING = ("cxx", "cuda", "flags")


class Plan(NamedTuple):
    moves: dict[tuple[str, str], Pair]  # by dependency and cell
    shown: dict[str, Pair]  # the move that the report leads with: the manifest's, or else the first cell's
    notes: list[str]
    unjudged: list[str]  # dependencies whose manifest's move would pass on the evidence for a cell's
    cells: dict[str, Cell]  # those whose compilers or flags have changed, with the base's


def plan(project: Project, differences: Mapping[str, Difference], earlier: Mapping[str, Cell]) -> Plan:
    made, settings = Plan({}, {}, [], [], {}), project.settings
    for name, cell in settings.cells.items():
        before = earlier[name] if earlier[name].backend == cell.backend else cell
        then = replace(cell, cxx=before.cxx, cuda=before.cuda, flags=before.flags)
        if then != cell and settings.targets_in(name):
            made.cells[name] = then
            ends = ((key, _shown(getattr(then, key)), _shown(getattr(cell, key))) for key in _COMPILING)
            made.notes.extend(
                f"in the cell {name}, `{key}` goes from {old} to {new}"
                for key, old, new in ends
                if old != new
            )
    for name, found in differences.items():
        own = (found.old_material(project), found.new.material(project)) if found.moved else None
        judged: list[Pair] = []
        for cell_name, cell in settings.cells.items():
            was, now = earlier[cell_name].pins.get(name), cell.pins.get(name)
            used = any(name in target.uses for target in settings.targets_in(cell_name).values())
            if not (pair := _in_cell(project, found, was, now) if now or (was and used) else own):
                continue
            made.moves[name, cell_name] = pair
            judged += [pair] * used
            if pair is not own:
                old, new = (material.dependency.pin.label for material in pair)
                made.notes.append(f"in the cell {cell_name}, {name} goes from {old} to {new}")
                made.shown.setdefault(name, pair)
        if own:
            made.shown[name] = own
        if own and judged and not any(pair is own for pair in judged):
            made.unjudged.append(name)
    return made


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
        cell_name = next((each for each in cells if cells[each] is cell), next(iter(cells)))
        return self.plan.moves.get((name, cell_name))

    def is_overridden(self, name: str, cell: Cell) -> bool:
        return not self.move(name, cell)


def _added(old: Cell, new: Cell) -> tuple[str, ...]:
    keys = (key for key in ("cxx", "cuda") if getattr(old, key) != getattr(new, key))
    return *keys, *(flag for flag in new.flags if flag not in old.flags)


class New(Trial):
    def __init__(self, held: Held, checkout: Checkout) -> None:
        super().__init__(held, checkout, {name: new for name, (_, new) in held.plan.shown.items()})
        self.held, cells = held, held.project.settings.cells
        self.settings = {name: _added(then, cells[name]) for name, then in held.plan.cells.items()}

    def material(self, name: str, cell: Cell) -> Material:
        return move[1] if (move := self.held.move(name, cell)) else self.held.material(name, cell)


class Old(Trial):
    def __init__(self, held: Held, checkout: Checkout, removed: Mapping[str, Stated]) -> None:
        super().__init__(held, checkout, {name: old for name, (old, _) in held.plan.shown.items()})
        self.held, self.removed = held, removed

    def cell(self, name: str, cell: Cell) -> Cell:
        return self.held.plan.cells.get(name, cell)

    def material(self, name: str, cell: Cell) -> Material:
        """A case that misses a folder here would fail on both sides, and hide what the move does to it."""
        if move := self.held.move(name, cell):
            return move[0]
        if name in self.removed:
            return self.removed[name].material(self.checkout.project)
        material = self.held.material(name, cell)
        earlier = self.checkout.stated.get(name, material.dependency)
        keys = ("vendor", "path", "also_pinned_in")
        placed = material.dependency.changed(**{key: getattr(earlier.manifest, key) for key in keys})
        if placed == material.dependency:
            return material  # reports tell a held pin by its being one object on both sides
        return material._replace(dependency=Dependency(name, earlier.file, placed.manifest))
