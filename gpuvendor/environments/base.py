"""What each kind of environment is given, and what it gives back."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from gpuvendor.config.project import Dependency, Project
from gpuvendor.system import cache, console, trees
from gpuvendor.system.places import HERE, Place
from gpuvendor.system.trees import Tree


class Request(NamedTuple):
    """All that one side of a target needs installed."""

    project: Project
    pins: Sequence[Dependency]
    backend: str = "host"
    more: Mapping[str, Sequence[str]] = {}  # by kind of source: requirements that are not pins
    needs_tools_python: bool = False
    cuda: str = ""  # the release that a cuda cell is for
    is_passive: bool = False  # only fetch and unpack, and run nothing of upstream's

    def of(self, kind: str) -> list[Dependency]:
        """The pins that the module of this name installs."""
        return [dependency for dependency in self.pins if dependency.manifest.source.kind == kind]


class Installed(NamedTuple):
    place: Place = HERE
    trees: Mapping[str, Tree] = {}  # each pin's files, where they were installed
    packages: Mapping[str, str] = {}  # the version of all else that was installed
    solutions: Mapping[str, str] = {}  # by kind of source: the environment's name in the cache


class Kind(Protocol):
    def install(self, request: Request, below: Installed, like: Installed) -> Installed:
        """Install on top of `below`, keeping the packages of `like` where possible. Raises Unsolvable."""


def root_of(name: str) -> Path:
    return cache.claim("environments", name) / "root"


def is_whole(name: str) -> bool:
    """Whether the cache has the environment as it was made. One that has been written to is removed."""
    return trees.is_untouched(root_of(name).parent)


def obtain(name: str, title: str, make: Callable[[Path], None]) -> Path:
    """Return an environment in the cache. If it is missing, `make` fills a folder that is moved there."""

    def install(folder: Path) -> None:
        with console.step(f"Installing {title}"):
            make(folder)

    return trees.obtain_folder("environments", name, title, install)


def remember_solution(solution: object, note: Path, default: Path) -> None:
    """Store a solution in its note and, if there is none, as the default, which serves after a bump."""
    cache.store(note, solution)
    if not default.exists():
        cache.store(default, solution)


def title(pins: Sequence[Dependency]) -> str:
    return ", ".join(f"{dependency.name} {dependency.pin.label}" for dependency in pins)
