"""A trial: one set of pins, and the state of the project that they are tried in."""

import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from gpuvendor import sources
from gpuvendor.config import project as projects
from gpuvendor.config.manifest import Pin
from gpuvendor.config.project import Dependency, Project
from gpuvendor.config.settings import Cell
from gpuvendor.errors import BadInput
from gpuvendor.sources import selection
from gpuvendor.system import git, trees
from gpuvendor.trials.checkout import Checkout
from gpuvendor.verdict.plan import Obstacle
from gpuvendor.worktree import materials
from gpuvendor.worktree.materials import Material


class Pins:
    """The dependencies that a run does not move, fetched once and only when a target needs them."""

    def __init__(self, project: Project, swaps: Sequence[str] = ()) -> None:
        self.project, self._lock = project, threading.Lock()
        self.swapped = dict(_swap(project, swap) for swap in swaps)
        self._prepared: dict[tuple[str, str | None], Material] = {}

    def is_overridden(self, name: str, cell: Cell) -> bool:
        return name in cell.pins and name not in self.swapped

    def material(self, name: str, cell: Cell) -> Material:
        if name in self.swapped:
            return self.swapped[name]
        dependency, ref = self.project.dependency(name), cell.pins.get(name)
        with self._lock:
            if (name, ref) not in self._prepared:
                pin = resolve(self.project, dependency, ref) if ref else dependency.pin
                self._prepared[name, ref] = materials.prepare(self.project, dependency.changed(pin=pin))
            return self._prepared[name, ref]


def resolve(project: Project, dependency: Dependency, ref: str) -> Pin:
    """The pin's own name means the pin, even if upstream has moved its tag."""
    is_pinned = ref in (dependency.pin.version, dependency.pin.commit)
    return dependency.pin if is_pinned else sources.upstream(project, dependency).resolve(ref)


def _swap(project: Project, swap: str) -> tuple[str, Material]:
    name, _, place = swap.partition("=")
    dependency, path = project.dependency(name), Path(place).expanduser()
    if dependency.manifest.is_environment:
        raise BadInput(f"--with {swap}: {name} is installed, not vendored", "Name a version with `compare`.")
    if not place or not path.exists():
        raise BadInput(f"--with {swap}: there is no such folder or manifest", "Write it as --with NAME=PATH.")
    if path.is_file():
        other = projects.parse_manifest(projects.read_text(path, place), place)
        manifest = replace(
            other,
            vendor="cache",
            path=dependency.manifest.path,
            also_pinned_in=dependency.manifest.also_pinned_in,
        )
        return name, materials.prepare(project, Dependency(name, place, manifest))
    path = path.resolve()
    names = git.working_files(path) if (path / ".git").exists() else trees.walk(path)
    index = trees.scan(path, selection.chosen(dependency, names, f"in {place}"))
    tree = trees.find(trees.name_of(index)) or trees.adopt(trees.copy_of(path, index))
    return name, Material(dependency, tree, swapped=True)


class Loan(NamedTuple):
    """Gives a trial the project's environments of `base`, with some packages as `lender` has them."""

    base: "Trial"
    lender: "Trial"
    packages: tuple[str, ...]


class Trial:
    settings: Mapping[str, tuple[str, ...]] = {}  # for each cell that is on trial, what is new in it
    environments: frozenset[str] = frozenset()  # the targets whose `environment` is on trial
    loan: Loan | None = None

    def __init__(self, pins: Pins, checkout: Checkout, moved: Mapping[str, Material]) -> None:
        self.pins, self.checkout, self.moved = pins, checkout, moved

    def material(self, name: str, cell: Cell) -> Material:
        if name in self.moved and not self.pins.is_overridden(name, cell):
            return self.moved[name]
        return self.pins.material(name, cell)

    def cell(self, name: str, cell: Cell) -> Cell:
        """The project's cell, as this trial has it."""
        return cell

    @property
    def label(self) -> str:
        return ", ".join(f"{name} {material.dependency.pin.label}" for name, material in self.moved.items())


class Question(NamedTuple):
    """The trials to judge, and the command that would ask the same."""

    old: Trial | None  # None to judge the new one alone
    new: Trial
    command: tuple[str, ...]
    notes: tuple[str, ...] = ()
    obstacles: tuple[Obstacle, ...] = ()
    is_old_unproved: bool = False  # the old trial has edits that were made for the new pins, for all we know

    @property
    def trials(self) -> list[Trial]:
        return [self.old, self.new] if self.old else [self.new]
