"""The environments and the toolchain that each side of a target is built with."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from gpuvendor import environments, targets, toolchains
from gpuvendor.config.project import Dependency, Project
from gpuvendor.config.settings import Cell, Target
from gpuvendor.errors import BadInput, Missing, Unsolvable
from gpuvendor.system import console
from gpuvendor.toolchains import Toolchain, cuda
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
    installed = [each for each in pins if each.manifest.is_environment]
    may_bring_nvcc = any(
        each.manifest.source.image or "nvcc" in each.manifest.source.address for each in installed
    )
    toolkit = () if may_bring_nvcc else cuda.conda_packages(cell)
    if not installed and not toolkit:
        return None
    from gpuvendor.environments.base import Request

    more = {"conda": toolkit, "pypi": target.requires}
    release = (cell.cuda or cuda.DEFAULT_RELEASE) if cell.backend == "cuda" else ""
    return Request(project, installed, cell.backend, more, "suite" in targets.of(target).machine, release)


def stacks(trials: Sequence[Trial], cell_name: str, cell: Cell, target: Target) -> Iterator[Stack]:
    """For each trial. What is not pinned is as the first has it, wherever the pins allow. Raises Missing."""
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
    """The environments that hold these pins, so that a trial needs no network. None of their code runs."""
    settings = project.settings
    for cell_name, cell in settings.cells.items():
        for title, target in settings.targets_in(cell_name).items():
            pins = list(map(project.dependency, target.uses))
            is_wanted = any(each.manifest.is_environment and each.name in names for each in pins)
            if (
                is_wanted
                and not cell.pins.keys() & set(target.uses)
                and (request := _request(project, pins, cell, target))
            ):
                try:
                    environments.install(request._replace(is_passive=True))
                except Missing as missing:
                    console.note(f"The environment of {title} was not fetched: {missing.cause}.")
                except Unsolvable as conflict:
                    cause = f"gpuvendor.yaml: targets.{title}.uses: cannot be installed together: {conflict}"
                    raise BadInput(cause, "Pin versions that fit each other.") from None
