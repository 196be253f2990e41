"""The environment files that hold a pin. Where one fixes the package's version, it has the true pin."""

from typing import TYPE_CHECKING, NamedTuple

from gpuvendor.config.environment import Environment
from gpuvendor.config.manifest import Pin
from gpuvendor.config.project import Dependency, Project
from gpuvendor.sources import managers, requirements, specifiers, versions
from gpuvendor.sources.project_files import Files

if TYPE_CHECKING:
    from gpuvendor.sources.managers.base import Manager


def environments(project: Project, name: str) -> list[Environment]:
    """Those of the targets that use a dependency."""
    users = (target for target in project.settings.targets.values() if name in target.uses)
    return list(dict.fromkeys(target.installed_from for target in users if target.installed_from))


def of(files: Files, dependency: Dependency) -> list["Manager"]:
    """The managers that install a pin."""
    if not dependency.manifest.is_environment:
        return []
    found = (managers.of(files, environment) for environment in environments(files.project, dependency.name))
    return [manager for manager in found if dependency.manifest.source.kind in manager.kinds]


def needs_files(project: Project, dependency: Dependency) -> bool:
    """Whether a pin must be downloaded by itself. If managers install it, their copy is all that is read."""
    users = [target for target in project.settings.targets.values() if dependency.name in target.uses]
    is_left_to_managers = of(Files(project), dependency) and all(target.environment for target in users)
    return not is_left_to_managers or "licence" in project.settings.gate.block


class Locked(NamedTuple):
    file: str
    pin: Pin

    def __str__(self) -> str:
        return f"{self.file} has {self.pin.label}"


def fixed_versions(files: Files, dependency: Dependency) -> dict[str, list[str]]:
    """By environment file, the versions at which it holds a pin's package."""
    if not (holders := of(files, dependency)):
        return {}
    from gpuvendor.sources.managers.base import Package

    package = Package.of(dependency.manifest.source)
    found: dict[str, list[str]] = {}
    for manager in holders:
        if held := manager.fixed().get(package):
            found.setdefault(manager.file, []).extend(held)
    return found


def other_version(files: Files, dependency: Dependency) -> Locked | None:
    """The version that the environment files have, if none of them has the dependency's pin."""
    fixed, label = fixed_versions(files, dependency), dependency.pin.label
    if not fixed or any(specifiers.is_same(label, version) for held in fixed.values() for version in held):
        return None
    file, held = next(iter(fixed.items()))
    newest = max(held, key=versions.loose_rank)
    return Locked(file, Pin(version=spelled_like(label, newest)))


def spelled_like(label: str, version: str) -> str:
    """Drop a local part such as +cu128 if the pin has none."""
    return version if "+" in label else version.partition("+")[0]


def present_version(manager: "Manager", dependency: Dependency) -> str:
    """The version from which a move starts in one environment: the only one that it has, or else the pin."""
    from gpuvendor.sources.managers.base import Package

    label = dependency.pin.label
    held = manager.fixed().get(Package.of(dependency.manifest.source), ())
    spellings = {spelled_like(label, version) for version in held}
    return spellings.pop() if len(spellings) == 1 else label


def file_with_url(manager: "Manager", dependency: Dependency) -> str | None:
    """The file that requires a pin's package as `name @ URL` on this machine, if one does."""
    from gpuvendor.sources.managers.base import Package

    for name in manager.declaring():
        for stated in requirements.stated_in(manager.files, name):
            is_the_pin = Package.pypi(stated.name) == Package.of(dependency.manifest.source)
            if is_the_pin and stated.url and (not stated.marker or manager.applies(str(stated.marker))):
                return name
    return None


def why_not(files: Files, dependency: Dependency, pin: Pin) -> str | None:
    """Why the project's own requirements rule a release out, if they do."""
    package = dependency.manifest.source.address
    for manager in of(files, dependency):
        if file := file_with_url(manager, dependency):
            return f"{file} takes it from a URL"
        present = present_version(manager, dependency)
        for name in manager.declaring():
            text = files.text(name)
            if bound := specifiers.upper_bound(text, package, present, pin.label, manager.applies):
                return f"{name} requires {bound}; --to widens that"
            if exclusion := specifiers.exclusion(text, package, pin.label, manager.applies):
                return f"{name} requires {exclusion}"
    return None
