"""The targets that a move reaches, though their `uses` does not name the dependency."""

import os
import re
from collections.abc import Iterator

from msgspec.structs import replace

from gpuvendor import targets
from gpuvendor.config.settings import Cell, Settings, Target
from gpuvendor.errors import EnvironmentFault
from gpuvendor.system import cache, file_types
from gpuvendor.trials.trial import Trial
from gpuvendor.worktree.materials import Material

_CODE = re.compile(rf"\.({file_types.HEADERS}|{file_types.SOURCES}|py)$")
_INCLUDE = re.compile(rb'(?m)^\s*#\s*include\s*["<](?:\.\.?/)*([^">\n]+)|^\s*(?:from|import) (\w+)')


def _included(material: Material) -> set[str]:
    """The headers and modules that a dependency's code names."""
    note = cache.note("includes", material.tree.name)
    if (known := cache.load(note, set[bytes])) is None:
        code = (
            name for name, file in material.tree.files.items() if file.kind != "link" and _CODE.search(name)
        )
        texts = ((material.tree.root / name).read_bytes() for name in code)
        known = {header or module for text in texts for header, module in _INCLUDE.findall(text)}
        cache.store(note, known)
    return set(map(os.fsdecode, known))


def _offered(material: Material) -> set[str]:
    """The names by which other code may include or import a dependency's files."""
    folder = (material.dependency.manifest.path or "").split("/")
    names = set()
    for file in material.tree.files:
        parts = file.split("/")
        roots = [at + 1 for at, part in enumerate(parts[:-1]) if part in ("include", "inc", "src", "python")]
        for name in ("/".join(parts[at:]) for at in (0, *roots, *[1] * (parts[:1] == parts[1:2]))):
            names.add(re.sub(r"(/__init__)?\.py$", "", name))
        names |= {"/".join([*folder[at:], file]) for at in range(len(folder))}
    return names


def _path_to(name: str, target: Target, trial: Trial, cell: Cell) -> str:
    """How a target gets at a dependency, if anything shows that it does."""
    project = trial.checkout.project
    is_used = any(name in each.uses for each in project.settings.targets.values())
    folder = re.escape(project.dependency(name).manifest.path or "") + r"(?![\w.-])"
    if is_used and re.search(folder, repr((target.build, target.smoke, target.perf))):
        return "its commands name that folder"
    placed = [each.name for each in project.select([]) if each.manifest.path]
    reached = [each for each in target.uses if not project.dependency(each).manifest.is_environment]
    for user in reached:
        material = trial.material(user, cell)
        wanted = _included(material) - _offered(material)
        for other in (other for other in placed if other not in reached):
            if shared := wanted & _offered(trial.material(other, cell)):
                if other == name:
                    return f"{user} includes {min(shared)}"
                reached.append(other)
    return ""


def widened(settings: Settings, trial: Trial) -> tuple[Settings, list[str]]:
    """The settings with such dependencies added to `uses`, and notes on that and on the targets left out."""
    found, cell = dict(settings.targets), next(iter(settings.cells.values()))

    def notes() -> Iterator[str]:
        for name in (name for name, material in trial.moved.items() if material.dependency.manifest.path):
            for title, target in found.items():
                if name in target.uses or not targets.of(target).has_copy:
                    continue
                try:
                    how = _path_to(name, target, trial, cell)
                except EnvironmentFault as fault:  # a pin of another target, which may be private
                    yield f"{title} was not judged, and whether it reads {name} is not known: {fault.cause}"
                    continue
                if how:
                    found[title] = replace(target, uses=(*target.uses, name))
                    yield f"{title} reads {name} ({how}), so it was judged too; add {name} to its `uses`"
                elif not set(target.uses) & set(trial.moved):
                    yield f"{title} was not judged, since its `uses` does not name {name}"

    said = list(notes())
    return replace(settings, targets=found), said
