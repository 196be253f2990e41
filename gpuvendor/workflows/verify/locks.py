"""How the files of a project's environments differ from a revision's, whether or not a manifest says so."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from gpuvendor.config.environment import Environment, kind_of
from gpuvendor.config.project import Dependency, Project
from gpuvendor.config.revision import Revision
from gpuvendor.errors import BadInput
from gpuvendor.sources import holders, managers
from gpuvendor.sources.managers.base import Manager, Package
from gpuvendor.sources.project_files import Files
from gpuvendor.system import git
from gpuvendor.verdict.plan import Obstacle

NAMED = 20  # packages in one note


class AtRevision(Files):
    def __init__(self, revision: Revision) -> None:
        super().__init__(revision.project)
        self.revision = revision
        self._read: dict[str, bytes | None] = {}

    def read(self, name: str) -> bytes | None:
        if name not in self._read:
            self._read[name] = None
            with suppress(BadInput):
                self._read[name] = self.revision.read(name)
        return self._read[name]


def as_locked(files: Files, dependency: Dependency) -> Dependency:
    """The dependency at the version that its environment files have, which is the true one."""
    locked = holders.other_version(files, dependency)
    return dependency.changed(pin=locked.pin) if locked else dependency


class Changes(NamedTuple):
    targets: frozenset[str]  # whose environments differ
    notes: list[str]
    obstacles: list[Obstacle]


def _moved(old: Manager, new: Manager) -> dict[Package, str]:
    before, after = old.versions(), new.versions()
    return {
        package: " to ".join("/".join(side.get(package, ["absent"])) for side in (before, after))
        for package in sorted({*before, *after})
        if set(before.get(package, ())) != set(after.get(package, ()))
    }


def _describe(old: Manager, new: Manager) -> str:
    moves = [f"{package.name} ({move})" for package, move in _moved(old, new).items()]
    if not moves:
        return f"what {new.file} installs has changed"
    more = f" and {len(moves) - NAMED} more" if len(moves) > NAMED else ""
    return f"{new.file} moves {', '.join(moves[:NAMED])}{more}"


def _unnamed_locks(project: Project, revision: Revision) -> Iterator[str]:
    """The changed locks that are no target's environment."""
    named = {
        target.installed_from.file for target in project.settings.targets.values() if target.installed_from
    }
    listing = "diff", "-z", "--name-only", "--relative", "--diff-filter=M", revision.commit, "--"
    for name in git.names(*listing, cwd=project.root):
        if name not in named and (kind_of(name) or "").endswith("lock"):
            yield name


def changes(project: Project, before: AtRevision) -> Changes:
    now, targets = Files(project), set()
    notes: list[str] = []
    for name, target in project.settings.targets.items():
        environment = target.installed_from
        if not environment or before.read(environment.file) is None:
            continue
        old, new = managers.of(before, environment), managers.of(now, environment)
        if old.statement() != new.statement():
            targets.add(name)
            notes.append(_describe(old, new))
    obstacles = []
    installed = [
        dependency for dependency in project.dependencies.values() if dependency.manifest.is_environment
    ]
    pinned = {Package.of(dependency.manifest.source) for dependency in installed}
    for file in _unnamed_locks(project, before.revision):
        old, new = (managers.of(files, Environment(file=file)) for files in (before, now))
        text = f"{_describe(old, new)}, which is not judged, since no target has `environment: {file}`"
        if pinned & new.versions().keys():
            obstacles.append(Obstacle(file, text))
        else:
            notes.append(text)
    return Changes(frozenset(targets), list(dict.fromkeys(notes)), obstacles)
