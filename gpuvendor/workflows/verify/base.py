"""The project as a revision had it, with its dependencies and cells paired with those of today."""

import functools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from msgspec.structs import replace

from gpuvendor.config import decode, document
from gpuvendor.config.project import SETTINGS_FILES, Dependency, Project, with_implied_uses
from gpuvendor.config.revision import Revision
from gpuvendor.config.settings import Cell, Settings
from gpuvendor.system import git

T = TypeVar("T")


@dataclass(frozen=True)
class Base(Project):
    """The project at the base revision. A dependency that has been renamed since has its new name."""

    commit: str

    @functools.cached_property
    def submodules(self) -> dict[str, git.Submodule]:
        return git.submodules("--blob", f"{self.commit}:.gitmodules", cwd=self.top)


def settings_at(project: Project, before: Revision) -> Settings | None:
    for file in SETTINGS_FILES:
        if git.ask("cat-file", "-t", f"{before.commit}:{project.from_top(file)}", cwd=project.top):
            shown = f"{before.label}:{file}"
            text = document.decode_text(before.read(file, document.SIZE_LIMIT), shown)
            settings = decode.decode(document.parse(text, shown), Settings, shown)
            return with_implied_uses(settings, before.dependencies())
    return None


def _paired(
    old: Mapping[str, T], new: Mapping[str, T], keys: Iterable[Callable[[T], object]]
) -> dict[str, str]:
    """Map new names to old ones. A renamed item is recognised by the first key that gives an equal value."""
    pairs = {name: name for name in new if name in old}
    for key in keys:
        for new_name, item in new.items():
            if new_name in pairs or not key(item):
                continue
            for old_name in old:
                if old_name not in pairs.values() and key(old[old_name]) == key(item):
                    pairs[new_name] = old_name
                    break
    return pairs


def earlier_names(old: Mapping[str, Dependency], new: Mapping[str, Dependency]) -> dict[str, str]:
    """The name that each current dependency had at the base."""
    keys: list[Callable[[Dependency], object]] = [
        lambda dependency: dependency.manifest.path,
        lambda dependency: (dependency.manifest.source, dependency.pin),
        lambda dependency: dependency.manifest.source,
    ]
    return _paired(old, new, keys)


def cells(old: Settings, project: Project, names: Mapping[str, str]) -> dict[str, Cell]:
    """Each current cell as the base had it. A new cell is returned as it is, so nothing moves in it."""
    # A cell that is named for its pin or its compiler, such as cudnn-9.13, is renamed when that moves.
    keys: list[Callable[[Cell], object]] = [
        lambda cell: cell,
        lambda cell: cell.pins and (cell.backend, cell.cxx, cell.arch, sorted(cell.pins)),
        lambda cell: sorted(cell.pins),
        lambda cell: replace(cell, cxx=None, cuda=None, flags=(), python=None),
    ]
    current = project.settings.cells
    renamed = {old_name: new_name for new_name, old_name in names.items()}
    earlier = dict(current)
    for name, old_name in _paired(old.cells, current, keys).items():
        cell = old.cells[old_name]
        earlier[name] = replace(
            cell, pins={renamed.get(pinned, pinned): ref for pinned, ref in cell.pins.items()}
        )
    return earlier
