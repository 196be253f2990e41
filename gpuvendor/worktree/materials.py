"""A dependency's files as the project would hold them: fetched, selected and patched."""

import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from gpuvendor import sources
from gpuvendor.config.project import Dependency, Project
from gpuvendor.errors import BadInput, EnvironmentFault
from gpuvendor.system import files, trees
from gpuvendor.worktree import patches

Reader = Callable[[str], bytes]


class Material(NamedTuple):
    dependency: Dependency  # without the patches that upstream has taken
    tree: trees.Tree
    taken: tuple[str, ...] = ()  # those patches
    swapped: bool = False  # a developer's own files, which no pin names

    @property
    def variable(self) -> str:
        return variable(self.dependency.name)


def variable(name: str) -> str:
    """The environment variable that tells a build where a dependency's files are."""
    return "GPUVENDOR_DEP_" + re.sub(r"\W", "_", name).upper()


def read(project: Project, file: str) -> bytes:
    try:
        return files.read(files.inside(project.root, file), patches.SIZE_LIMIT, file)
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
        raise BadInput(
            f"{file}: a manifest names this file, and it is missing",
            "Restore it, or fix the manifest.",
        ) from None


def prepare(project: Project, dependency: Dependency, reader: Reader | None = None) -> Material:
    """Fetch and patch a dependency. Give a `reader` to take the patches from another revision."""
    manifest = dependency.manifest
    series = [
        patches.Patch(name, reader(name) if reader else read(project, name)) for name in manifest.patches
    ]
    pristine = sources.upstream(project, dependency).fetch(dependency.pin)
    tree, taken = patches.apply(pristine, series, f"{dependency.name} {dependency.pin.label}")
    kept = tuple(name for name in manifest.patches if name not in taken)
    return Material(dependency.changed(patches=kept), tree, taken)


def locate(project: Project, dependency: Dependency) -> Path | None:
    """The folder with a dependency's files, if they are on this machine."""
    with suppress(EnvironmentFault):  # a source whose extra is not installed has fetched nothing
        if tree := sources.upstream(project, dependency).cached(dependency.pin):
            return tree.root
    folder = project.root / dependency.manifest.path if dependency.manifest.path else None
    return folder if folder and next(trees.walk(folder), None) else None
