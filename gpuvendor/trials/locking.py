"""Moving the pins in the files of a project's environment, and locking it again with its own tool."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from gpuvendor.config.environment import Environment
from gpuvendor.config.project import Dependency, Project
from gpuvendor.errors import BadInput, Unsolvable
from gpuvendor.sources import managers, specifiers
from gpuvendor.sources.managers.base import Manager, Package
from gpuvendor.sources.project_files import Edited, Files
from gpuvendor.system import cache, console

_locked: dict[Path, dict[str, bytes]] = {}  # for this run, so that it writes the very lock that it judged


def pins_in(project: Project, environment: Environment) -> list[str]:
    """The installed dependencies of all the targets that share this environment's file."""
    targets = project.settings.targets.values()
    sharing = (
        target
        for target in targets
        if target.installed_from and target.installed_from.file == environment.file
    )
    names = dict.fromkeys(name for target in sharing for name in target.uses)
    return [name for name in names if project.dependency(name).manifest.is_environment]


def edits(
    before: Files, files: Files, environment: Environment, pins: Sequence[tuple[Dependency, Dependency]]
) -> dict[str, bytes]:
    """The new content of the files that must change for these moves. Raises Unsolvable.

    `files` are those of `before`, with the values of `also_pinned_in` moved already.
    """
    if files.read(environment.file) is None:
        raise BadInput(
            f"gpuvendor.yaml: environment: {environment.file} is missing, or git ignores it",
            "Commit it, or name another file.",
        )
    manager = managers.of(before, environment)
    changed: dict[str, bytes] = {}
    wanted: dict[Package, str] = {}
    for old, new in pins:
        package = Package.of(new.manifest.source)
        is_fixed = package in manager.versions()
        if package.kind not in manager.kinds or manager.holds(package, new.pin.label):
            continue
        if not is_fixed and old.pin.is_same(new.pin):
            continue
        if is_fixed:
            wanted[package] = new.pin.label
        for name in manager.declaring():
            text = os.fsdecode(changed.get(name) or files.read(name) or b"")
            if (edited := specifiers.admitting(text, package.name, old.pin.label, new.pin.label)) != text:
                changed[name] = os.fsencode(edited)
    if (wanted or changed) and manager.needs_relock():
        changed |= _relocked(managers.of(Edited(files, changed), environment), wanted)
    return changed


def _relocked(manager: Manager, wanted: Mapping[Package, str]) -> dict[str, bytes]:
    note = cache.note("lock", manager.file, manager.key(with_parts=False), sorted(wanted.items()))
    if note not in _locked:
        if (known := cache.load(note, dict[str, bytes])) is None:
            cache.store(note, known := _run_tool(manager, wanted))
        _locked[note] = known
    return _locked[note]


def _run_tool(manager: Manager, wanted: Mapping[Package, str]) -> dict[str, bytes]:
    moves = ", ".join(f"{package.name} {version}" for package, version in wanted.items())
    with console.step(f"Locking {manager.file}" + (f" with {moves}" if moves else "")):
        root = manager.files.copy()
        manager.relock(root, wanted)
    written = {name: (root / name).read_bytes() for name in manager.own_files() if (root / name).is_file()}
    after = managers.of(Edited(manager.files, written), manager.environment)
    for package, version in wanted.items():
        if not after.holds(package, version):
            raise Unsolvable(f"{manager.file} was locked again, and does not have {package.name} {version}")
    return {name: data for name, data in written.items() if data != manager.files.read(name)}
