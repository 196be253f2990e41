"""The environments and the toolchain that each side of a target is built with."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from gpuvendor import environments, targets, toolchains
from gpuvendor.config.project import Dependency, Project
from gpuvendor.config.settings import Cell, Target
from gpuvendor.errors import BadInput, Missing, Unsolvable
from gpuvendor.sources import cuda_toolkit
from gpuvendor.system import console
from gpuvendor.toolchains import Toolchain
from gpuvendor.trials.trial import Trial
from gpuvendor.worktree.materials import Material

if TYPE_CHECKING:
    from gpuvendor.environments.base import Installed, Request


class Stack(NamedTuple):
    cell: Cell
    toolchain: Toolchain
    used: Mapping[str, Material]  # one that is installed has its files where they were put
    packages: Mapping[str, str] = {}
    conflict: str = ""  # why it cannot be installed


def _request(project: Project, pins: Sequence[Dependency], cell: Cell, target: Target) -> "Request | None":
    """What one side of a target needs installed, or None if it needs nothing."""
    installed = [dependency for dependency in pins if dependency.manifest.is_environment]
    backend = toolchains.BACKENDS[cell.backend]
    toolkit = () if any(map(cuda_toolkit.may_bring_nvcc, installed)) else backend.conda_packages(cell)
    if not installed and not toolkit:
        return None
    from gpuvendor.environments.base import Request

    return Request(
        project=project,
        pins=installed,
        backend=cell.backend,
        more={"conda": toolkit, "pypi": target.requires},
        needs_tools_python="suite" in targets.of(target).machine,
        cuda=backend.release(cell),
    )


def stacks(trials: Sequence[Trial], cell_name: str, cell: Cell, target: Target) -> Iterator[Stack]:
    """Install each trial's stack, keeping the first one's unpinned packages if possible. Raises Missing."""
    first: Installed | None = None
    for trial in trials:
        used, own = {name: trial.material(name, cell) for name in target.uses}, trial.cell(cell_name, cell)
        pins = [material.dependency for material in used.values()]
        if not (request := _request(trial.checkout.project, pins, own, target)):
            yield Stack(own, toolchains.find(own), used)
            continue
        try:
            installed = environments.install(request, first)
        except Unsolvable as conflict:
            yield Stack(own, Toolchain(own.backend, {}, (), {}, {}), used, conflict=str(conflict))
            continue
        first = first or installed
        used |= {name: used[name]._replace(tree=tree) for name, tree in installed.trees.items()}
        yield Stack(own, toolchains.find(own, place=installed.place), used, installed.packages)


def fetch(project: Project, names: Collection[str]) -> None:
    """Fetch the environments that hold these pins, so that a trial needs no network. Run none of them."""
    settings = project.settings
    for cell_name, cell in settings.cells.items():
        for title, target in settings.targets_in(cell_name).items():
            pins = list(map(project.dependency, target.uses))
            is_wanted = any(pin.manifest.is_environment and pin.name in names for pin in pins)
            is_overridden = not cell.pins.keys().isdisjoint(target.uses)
            if is_wanted and not is_overridden and (request := _request(project, pins, cell, target)):
                _fetch_one(title, request)


def _fetch_one(target_name: str, request: "Request") -> None:
    try:
        environments.install(request._replace(is_passive=True))
    except Missing as missing:
        console.note(f"The environment of {target_name} was not fetched: {missing.cause}.")
    except Unsolvable as conflict:
        cause = f"gpuvendor.yaml: targets.{target_name}.uses: cannot be installed together: {conflict}"
        raise BadInput(cause, "Pin versions that fit each other.") from None
