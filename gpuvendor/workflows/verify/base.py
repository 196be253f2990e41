"""The project as a revision had it, with its dependencies and cells paired with those of today."""

import functools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TypeVar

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


def cell_pins(old: Settings, project: Project, names: Mapping[str, str]) -> dict[str, dict[str, str]]:
    """What each of today's cells pinned then. A cell that is new has no move of its own."""
    # One that is named for its pin, such as cudnn-9.13, is renamed when that pin moves.
    signs: list[Callable[[Cell], object]] = [
        lambda cell: cell,
        lambda cell: cell.pins and (cell.backend, cell.cxx, cell.arch, sorted(cell.pins)),
        lambda cell: sorted(cell.pins),
    ]
    cells, today = project.settings.cells, {was: name for name, was in names.items()}
    return {name: cell.pins for name, cell in cells.items()} | {
        name: {today.get(pinned, pinned): ref for pinned, ref in old.cells[was].pins.items()}
        for name, was in _paired(old.cells, cells, signs).items()
    }
