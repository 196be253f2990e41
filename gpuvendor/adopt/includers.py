"""The project's source files that include each dependency, directly or through the project's own headers."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from gpuvendor.adopt import addresses
from gpuvendor.adopt.project_files import ProjectFiles
from gpuvendor.config.project import Dependency
from gpuvendor.errors import Failure
from gpuvendor.system import git, process, trees
from gpuvendor.targets.includes import CODE, Includes, Users
from gpuvendor.worktree import materials

AT_ONCE = 8
# Libraries whose headers are not named after them.
_ALSO_KNOWN_AS = {
    "abseilcpp": ("absl",),
    "cccl": ("cub", "thrust"),
    "composablekernel": ("ck", "cktile"),
    "cutlass": ("cute",),
    "googletest": ("gtest", "gmock"),
    "nvtx": ("nvtx3",),
    "onednn": ("dnnl",),
}


def _plain(name: str) -> str:
    return re.sub(r"^(nvidia|lib)(?=...)|cpp$|cu\d\d$", "", re.sub(r"[^a-z0-9]", "", name.lower()))


class Includers:
    def __init__(self, texts: ProjectFiles, dependencies: Sequence[Dependency]) -> None:
        self.project = project = texts.project
        vendored = tuple(f"{each.manifest.path}/" for each in dependencies if each.manifest.path)
        self.own = [name for name in texts.names if name.endswith(CODE) and not name.startswith(vendored)]
        files = {name: project.root / name for name in self.own}
        alone = Includes(files, {})
        outside = (
            spelled
            for name in self.own
            for is_quoted, spelled in alone.directives(name)
            if not alone.resolve(name, is_quoted, spelled)
        )
        self._words = {_plain(part.partition(".")[0]) for spelled in outside for part in spelled.split("/")}
        self.unfetched: dict[str, str] = {}
        pins = {}
        listings = process.in_parallel(self._listing, dependencies if self.own else (), AT_ONCE)
        for dependency, (folder, names) in zip(dependencies, listings, strict=False):
            pins[dependency.name] = start = (
                dependency.manifest.path or f"${materials.variable(dependency.name)}"
            )
            files |= {f"{start}/{name}": folder / name for name in names}
        self.includes = Includes(files, pins)
        self.sources = Users(self.includes, self.own).sources

    def _listing(self, dependency: Dependency) -> tuple[Path, Collection[str]]:
        """Its files. One that is not on this machine is fetched only if an #include seems to name it."""
        folder = self.project.root / (dependency.manifest.path or "")
        if dependency.manifest.path and (folder / ".git").exists():
            return folder, git.working_files(folder)
        if located := materials.locate(self.project, dependency):
            return located, list(trees.walk(located))
        names = {_plain(dependency.name), _plain(addresses.name(dependency.manifest.source.address))}
        names |= {
            other for name, others in _ALSO_KNOWN_AS.items() if _plain(name) in names for other in others
        }
        try:
            if not self._words.isdisjoint(names):
                tree = materials.prepare(self.project, dependency).tree
                return tree.root, tree.files
        except Failure as failure:
            self.unfetched[dependency.name] = f"it could not be fetched: {failure.cause}"
        return folder, ()
