"""What each kind of environment is given, and what it gives back."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from gpuvendor.config.project import Dependency, Project
from gpuvendor.system import cache, console, files, trees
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
        return [each for each in self.pins if each.manifest.source.kind == kind]


class Installed(NamedTuple):
    place: Place = HERE
    trees: Mapping[str, Tree] = {}  # each pin's files, where they were installed
    packages: Mapping[str, str] = {}  # the version of all else that was installed
    solutions: Mapping[str, str] = {}  # by kind of source: the environment's name in the cache


class Kind(Protocol):
    def install(self, request: Request, below: Installed, like: Installed) -> Installed:
        """On top of `below`, and with the packages of `like` wherever the pins allow. Raises Unsolvable."""


def _seal(root: Path) -> str:
    """Changes with any write. Not by content, since a toolkit is too large to read on each run."""
    found = ((name, os.lstat(f"{root}/{name}")) for name in sorted(trees.walk(root)))
    return files.key([(name, status.st_size, status.st_mtime_ns, status.st_mode) for name, status in found])


def root_of(name: str) -> Path:
    return cache.claim("environments", name) / "root"


def is_whole(name: str) -> bool:
    """One that has been written to is dropped."""
    root = root_of(name)
    return bool(
        cache.checked(root.parent, lambda: cache.load(root.parent / "seal", str) == _seal(root) or None)
    )


def obtain(name: str, title: str, make: Callable[[Path], None]) -> Path:
    """An environment in the cache. `make` fills a folder, which only a rename makes it."""
    with files.locked(cache.lock_file(f"environment-{name}"), title):
        if not is_whole(name):
            made = cache.temporary()
            with console.step(f"Installing {title}"):
                make(made / "root")
            cache.store(made / "seal", _seal(made / "root"))
            cache.publish(made, root_of(name).parent)
    return root_of(name)


def title(pins: Sequence[Dependency]) -> str:
    return ", ".join(f"{each.name} {each.pin.label}" for each in pins)
