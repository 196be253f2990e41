"""A project: its root, its settings and its manifests, checked against each other."""

import functools
import os
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import msgspec

from gpuvendor.config import decode, document, values
from gpuvendor.config.manifest import Manifest, Pin
from gpuvendor.config.settings import Settings
from gpuvendor.errors import BadInput
from gpuvendor.system import cache, console, files, git

SETTINGS_FILES = ("gpuvendor.yaml", "gpuvendor.yml")
MANIFESTS = "manifests"


class Dependency(msgspec.Struct, frozen=True):
    name: str
    file: str  # its manifest, from the project's root
    manifest: Manifest

    @property
    def pin(self) -> Pin:
        return self.manifest.pin

    def changed(self, **fields: object) -> "Dependency":
        return Dependency(self.name, self.file, msgspec.structs.replace(self.manifest, **fields))


@dataclass(frozen=True, eq=False)
class Project:
    """The project as it was read once. It caches answers from git, so two readings never compare equal."""

    root: Path
    settings: Settings
    dependencies: Mapping[str, Dependency]

    @functools.cached_property
    def repository(self) -> git.Repository | None:
        return git.discover(self.root)

    @functools.cached_property
    def submodules(self) -> dict[str, git.Submodule]:
        return self.repository.submodules() if self.repository else {}

    @property
    def top(self) -> Path:
        """The root of the repository, which may be above the project's."""
        return self.repository.top if self.repository else self.root

    @property
    def state_dir(self) -> Path:
        if self.repository:
            return self.repository.git_dir / "gpuvendor"
        return cache.root() / "projects" / files.key(self.root)

    @property
    def journal(self) -> Path:
        """The file that exists while a write to the tree is under way."""
        return self.state_dir / f"journal-{files.key(self.from_top('.'))}"

    def from_top(self, relative: str) -> str:
        return (self.root / relative).relative_to(self.top).as_posix()

    def real_path(self, relative: str) -> str:
        """Like `from_top`, but with links resolved: the path under which git has a file's content."""
        return (self.root / relative).resolve().relative_to(self.top).as_posix()

    def gitlinks(self) -> dict[str, str]:
        """The commit that git's index now has for each submodule."""
        return self.repository.gitlinks() if self.repository else {}

    def dependency(self, name: str) -> Dependency:
        if name not in self.dependencies:
            raise BadInput(
                f"no dependency named {name!r} in {MANIFESTS}/", decode.suggest(name, self.dependencies)
            )
        return self.dependencies[name]

    def is_dormant(self, dependency: Dependency) -> bool:
        """Whether it is a submodule that is fetched only when it is named."""
        path = dependency.manifest.path
        if dependency.manifest.vendor != "submodule" or not path:
            return False
        entry = self.submodules.get(self.from_top(path))
        return entry is not None and (entry.update == "none" or dependency.name in self._unused)

    def _is_optional(self, dependency: Dependency) -> bool:
        """Whether it is a large download that only optional cells use."""
        manifest, settings = dependency.manifest, self.settings
        if manifest.path or not (manifest.is_environment or manifest.source.traits.is_large):
            return False
        users = {name for name, target in settings.targets.items() if dependency.name in target.uses}
        required_cells = [name for name, cell in settings.cells.items() if not cell.optional]
        return bool(users) and all(users.isdisjoint(settings.targets_in(cell)) for cell in required_cells)

    @functools.cached_property
    def _unused(self) -> list[str]:
        """The submodules that no target uses and nobody has checked out. They may be private, or huge."""
        used = {name for target in self.settings.targets.values() for name in target.uses}
        if not used:
            return []
        unused = []
        for name, dependency in self.dependencies.items():
            folder = self.root / (dependency.manifest.path or "")
            if name not in used and dependency.manifest.vendor == "submodule" and not any(folder.glob("*")):
                unused.append(name)
        return unused

    def select(self, names: Iterable[str]) -> list[Dependency]:
        """The named dependencies; with no name, all but the dormant and the optional."""
        if named := [self.dependency(name) for name in dict.fromkeys(names)]:
            return named
        if unused := [name for name in self._unused if self.is_dormant(self.dependencies[name])]:
            _note_unused(", ".join(unused))
        return [
            dependency
            for dependency in self.dependencies.values()
            if not (self.is_dormant(dependency) or self._is_optional(dependency))
        ]


@functools.cache
def _note_unused(names: str) -> None:
    console.note(
        f"Left out unless you name them, since no target uses them and they are not checked out: {names}"
    )


def find_root(start: Path) -> Path | None:
    for folder in (start.resolve(), *start.resolve().parents):
        if any((folder / name).exists() for name in SETTINGS_FILES):
            return folder
    return None


def read_text(path: Path, shown: str) -> str:
    try:
        return document.decode_text(files.read(path, document.SIZE_LIMIT, shown), shown)
    except OSError as error:
        raise BadInput(f"{shown}: {error.strerror}", "Check its name and its permissions.") from None


@functools.cache  # `bump --all` loads the project again after each move
def parse_manifest(text: str, shown: str) -> Manifest:
    return decode.decode(document.parse(text, shown), Manifest, shown)


def manifest_name(file: str) -> str | None:
    """The dependency that a file in the manifests folder describes, if it is a manifest."""
    path = PurePosixPath(file)
    return path.stem if path.suffix.lower() in (".yaml", ".yml") and path.name[0] != "." else None


def load(start: Path) -> Project:
    root = find_root(start)
    if root is None:
        raise BadInput(
            f"no gpuvendor.yaml in {start} or above it", "Run `gpuvendor init` in your repository."
        )
    present = [name for name in SETTINGS_FILES if (root / name).exists()]
    if len(present) > 1:
        raise BadInput(f"both {' and '.join(present)} are in {root}", "Keep one.")
    nodes = document.parse(read_text(root / present[0], present[0]), present[0])
    project = Project(root, decode.decode(nodes, Settings, present[0]), load_manifests(root))
    _check_names(project, nodes, present[0])
    return Project(root, with_implied_uses(project.settings, project.dependencies), project.dependencies)


def with_implied_uses(settings: Settings, dependencies: Mapping[str, Dependency]) -> Settings:
    """A target with an `environment` uses all of the pins in it, whether or not it names them.

    Those are the pins that another target names with the same file, those that the environment's files
    state, and the PyPI pins that belong nowhere else. A package that has several pins must be named.
    """
    installed = {name: pin.manifest for name, pin in dependencies.items() if pin.manifest.is_environment}
    packages = Counter(manifest.source for manifest in installed.values())
    named = {name for target in settings.targets.values() for name in target.uses}
    targets = dict(settings.targets)
    for title, target in settings.targets.items():
        if not (environment := target.installed_from):
            continue
        own_files = {environment.file, str(PurePosixPath(environment.file).with_name("pyproject.toml"))}
        shared = {
            name
            for other in settings.targets.values()
            if other.installed_from and other.installed_from.file == environment.file
            for name in other.uses
        }
        implied = []
        for name, manifest in installed.items():
            is_stated = any(other.file in own_files for other in manifest.also_pinned_in)
            is_free = manifest.source.pypi and name not in named and not manifest.also_pinned_in
            is_package = manifest.source.traits.has_files and packages[manifest.source] == 1
            if is_package and name not in target.uses and (name in shared or is_stated or is_free):
                implied.append(name)
        targets[title] = msgspec.structs.replace(target, uses=(*target.uses, *implied))
    return msgspec.structs.replace(settings, targets=targets)


def load_manifests(root: Path) -> dict[str, Dependency]:
    found: dict[str, Dependency] = {}
    for path in sorted((root / MANIFESTS).glob("*")):
        file = f"{MANIFESTS}/{path.name}"
        if not (name := manifest_name(file)):
            continue
        if not values.is_name(name):
            raise BadInput(
                f"{file}: {name!r} cannot name a dependency", "Use letters, digits and . _ + - only."
            )
        if name in found:
            raise BadInput(f"{found[name].file} and {file} describe one dependency", "Keep one.")
        text = read_text(files.inside(root, file), file)
        found[name] = Dependency(name, file, parse_manifest(text, file))
    check_paths(root, found.values())
    return found


def check_paths(root: Path, dependencies: Iterable[Dependency]) -> None:
    """Refuse vendored folders that overlap or are links, because a bump replaces each one whole."""
    owners: dict[tuple[str, ...], str] = {(MANIFESTS,): "the manifests"}
    for dependency in dependencies:
        if path := dependency.manifest.path:
            if os.path.realpath(root / path) != f"{root}/{path}" or (root / path).is_file():
                raise BadInput(
                    f"{dependency.file}: path: {path} is a file, a link or below a link",
                    "Name a real folder within the project.",
                )
            if (parts := tuple(path.split("/"))) in owners:
                raise BadInput(f"{dependency.file}: path: also the folder of {owners[parts]}", "Change one.")
            owners[parts] = dependency.file
    for parts, owner in owners.items():
        for length in range(1, len(parts)):
            if outer := owners.get(parts[:length]):
                raise BadInput(f"{owner}: path: lies within the folder of {outer}", "Change one.")


def _check_names(project: Project, nodes: document.Node, file: str) -> None:
    def check(names: Iterable[str], known: Iterable[str], what: str, *path: str) -> None:
        for name in names:
            if name not in known:
                raise BadInput(
                    f"{file}:{nodes.line_of(*path)}: {'.'.join(path)}: no {what} named {name!r}",
                    decode.suggest(name, known),
                )

    settings = project.settings
    for name, target in settings.targets.items():
        check(target.uses, project.dependencies, "manifest", "targets", name, "uses")
        check(target.cells, settings.cells, "cell", "targets", name, "cells")
        is_installed = any(project.dependencies[used].manifest.is_environment for used in target.uses)
        if target.requires and not (is_installed or target.environment):
            raise BadInput(
                f"{file}:{nodes.line_of('targets', name, 'requires')}: targets.{name}.requires: "
                "adds to an environment, and the target uses none",
                "Give it an `environment`, or a pin with `vendor: environment`; "
                "for a wheel, move it under `build`.",
            )
    for name, cell in settings.matrix.items():
        check(cell.pins, project.dependencies, "manifest", "matrix", name, "pins")
