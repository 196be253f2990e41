"""The project as a revision had it, with its dependencies and cells paired with those of today."""

import functools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from msgspec.structs import replace

from gpuvendor.config import decode, document
from gpuvendor.config.project import SETTINGS_FILES, Dependency, Project
from gpuvendor.config.revision import Revision
from gpuvendor.config.settings import Cell, Settings
from gpuvendor.system import git

T = TypeVar("T")


@dataclass(frozen=True)
class Base(Project):
    """A dependency that has been renamed since goes by its new name."""

    commit: str

    @functools.cached_property
    def submodules(self) -> dict[str, git.Submodule]:
        return git.submodules("--blob", f"{self.commit}:.gitmodules", cwd=self.top)


def settings_at(project: Project, before: Revision) -> Settings | None:
    for file in SETTINGS_FILES:
        if git.ask("cat-file", "-t", f"{before.commit}:{project.from_top(file)}", cwd=project.top):
            shown = f"{before.label}:{file}"
            text = document.decode_text(before.read(file, document.SIZE_LIMIT), shown)
            return decode.decode(document.parse(text, shown), Settings, shown)
    return None


def _paired(
    old: Mapping[str, T], new: Mapping[str, T], signs: Iterable[Callable[[T], object]]
) -> dict[str, str]:
    """The old name of each new thing: the same name or else, in this order, a sign that they share."""
    pairs = {name: name for name in new if name in old}
    for sign in signs:
        for name in (name for name in new if name not in pairs and sign(new[name])):
            gone = (each for each in old if each not in pairs.values())
            if match := next((each for each in gone if sign(old[each]) == sign(new[name])), None):
                pairs[name] = match
    return pairs


def earlier_names(old: Mapping[str, Dependency], new: Mapping[str, Dependency]) -> dict[str, str]:
    signs: list[Callable[[Dependency], object]] = [
        lambda each: each.manifest.path,
        lambda each: (each.manifest.source, each.pin),
        lambda each: each.manifest.source,
    ]
    return _paired(old, new, signs)


def cells(old: Settings, project: Project, names: Mapping[str, str]) -> dict[str, Cell]:
    """Each of today's cells as it was then. A cell that is new has no move of its own."""
    # One that is named for its pin or its compiler, such as cudnn-9.13, is renamed when that moves.
    signs: list[Callable[[Cell], object]] = [
        lambda cell: cell,
        lambda cell: cell.pins and (cell.backend, cell.cxx, cell.arch, sorted(cell.pins)),
        lambda cell: sorted(cell.pins),
        lambda cell: replace(cell, cxx=None, cuda=None, flags=()),
    ]
    now, today = project.settings.cells, {was: name for name, was in names.items()}
    earlier = {name: old.cells[was] for name, was in _paired(old.cells, now, signs).items()}
    return now | {
        name: replace(cell, pins={today.get(pinned, pinned): ref for pinned, ref in cell.pins.items()})
        for name, cell in earlier.items()
    }
