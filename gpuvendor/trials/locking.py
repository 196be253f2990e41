"""Moving the pins in the files of a project's environment, and locking it again with its own tool."""

import codecs
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from gpuvendor.config.environment import Environment
from gpuvendor.config.project import Dependency, Project
from gpuvendor.config.settings import Target
from gpuvendor.errors import BadInput, Unsolvable
from gpuvendor.sources import holders, managers, specifiers
from gpuvendor.sources.managers.base import Manager, Package
from gpuvendor.sources.project_files import Edited, Files
from gpuvendor.system import cache, console

_locked: dict[Path, dict[str, bytes]] = {}  # for this run, so that it writes the very lock that it judged


def _sharing(project: Project, environment: Environment) -> Iterator[tuple[Target, Environment]]:
    """The targets that share this environment's file, each with its own parts of it."""
    for target in project.settings.targets.values():
        if target.installed_from and target.installed_from.file == environment.file:
            yield target, target.installed_from


def pins_in(project: Project, environment: Environment) -> list[str]:
    """The installed dependencies of all the targets that share this environment's file."""
    names = dict.fromkeys(name for target, _ in _sharing(project, environment) for name in target.uses)
    return [name for name in names if project.dependency(name).manifest.is_environment]


def edits(
    before: Files, files: Files, environment: Environment, pins: Sequence[tuple[Dependency, Dependency]]
) -> dict[str, bytes]:
    """The new content of the files that must change for these moves. Raises Unsolvable.

    `files` are those of `before`, with the values of `also_pinned_in` moved already. The moves are made for
    all the targets that share the file, so that each of them is judged with the one that a bump writes.
    """
    if files.read(environment.file) is None:
        raise BadInput(
            f"gpuvendor.yaml: environment: {environment.file} is missing, or git ignores it",
            "Commit it, or name another file.",
        )
    changed: dict[str, bytes] = {}
    sharing = list(_sharing(files.project, environment))
    all_parts = [managers.of(before, parts) for _, parts in sharing]
    for target, parts in sharing:
        used = [
            (old, new)
            for old, new in pins
            if new.name in target.uses
            and not _keeps_another_release(managers.of(before, parts), all_parts, old)
        ]
        changed |= _moved(managers.of(Edited(before, changed), parts), Edited(files, changed), used)
    return changed


def _keeps_another_release(manager: Manager, all_parts: Sequence[Manager], dependency: Dependency) -> bool:
    """Whether one target's extras or groups fix another release than the pin, which another target's have."""
    package, label = Package.of(dependency.manifest.source), dependency.pin.label
    return manager.holds_another(package, label) and any(parts.holds(package, label) for parts in all_parts)


def _text_to_edit(files: Files, name: str) -> str:
    data = files.read(name) or b""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise BadInput(f"{name} is UTF-16, so its pins cannot be moved", "Save it as UTF-8.")
    return os.fsdecode(data)


def _moved(manager: Manager, files: Files, pins: Sequence[tuple[Dependency, Dependency]]) -> dict[str, bytes]:
    changed: dict[str, bytes] = {}
    wanted: dict[Package, str] = {}
    for old, new in pins:
        package = Package.of(new.manifest.source)
        is_fixed = package in manager.versions()
        if package.kind not in manager.kinds or manager.holds(package, new.pin.label):
            continue
        if not is_fixed and old.pin.is_same(new.pin):
            continue
        if file := holders.file_with_url(manager, new):
            raise BadInput(
                f"{file} takes {package.name} from a URL, which gpuvendor cannot move",
                "Require a version there. Or change the URL, and judge that with `gpuvendor verify`.",
            )
        if is_fixed:
            wanted[package] = new.pin.label
        present = holders.present_version(manager, old)
        for name in manager.declaring():
            text = _text_to_edit(Edited(files, changed), name)
            edited = specifiers.admitting(text, package.name, present, new.pin.label, manager.applies)
            if edited != text and not manager.is_generated(name):
                changed[name] = os.fsencode(edited)
    if (wanted or changed) and manager.needs_relock():
        changed |= _relocked(managers.of(Edited(files, changed), manager.environment), wanted)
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
