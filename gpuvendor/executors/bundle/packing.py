"""Putting all that the checks of built trials need in one file."""

import os
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from pathlib import Path

from msgspec.structs import replace

from gpuvendor import targets
from gpuvendor.config.manifest import Pin
from gpuvendor.config.project import Dependency
from gpuvendor.environments.run import PinFiles, RunEnvironment
from gpuvendor.executors.bundle import archive
from gpuvendor.executors.bundle.archive import Contents, Entry, Machine
from gpuvendor.executors.job import Job, Task
from gpuvendor.system import binaries, console, tools, trees
from gpuvendor.targets.base import Build, Kind
from gpuvendor.verdict.model import Report
from gpuvendor.verdict.plan import Plan
from gpuvendor.worktree.materials import Material

_RUNTIME = "toolkit"  # in a side's folder: the toolkit's libraries that the side is linked to


def pack(
    path: Path, plan: Plan | Report, jobs: Sequence[Job], builds: Sequence[Sequence[Build]], thin: bool
) -> Contents:
    load = _Load(builds, thin)
    with console.step(f"Packing {path}"):
        contents = Contents(
            gpuvendor=version("gpuvendor"),
            machine=Machine.here(),
            report=plan if isinstance(plan, Report) else plan.report,
            plan=None if isinstance(plan, Report) else plan,
            jobs=tuple(replace(job, tasks=tuple(load.task(job, task) for task in job.tasks)) for job in jobs),
            folders=load.folders,
            left_out=load.left_out,
            cmake=str(tools.CMAKE_ROOT),
        )
        blobs = {sha256: file for sha256, file in load.blobs.items() if sha256 not in load.elsewhere}
        archive.write(path, contents, blobs)
    return contents


class _Load:
    """What a bundle is to carry, gathered side by side."""

    def __init__(self, builds: Sequence[Sequence[Build]], thin: bool) -> None:
        self.builds = {(each[0].request.cell_name, each[0].request.target_name): each for each in builds}
        self.thin = thin
        self.folders: dict[str, dict[str, Entry]] = {}
        self.left_out: dict[str, Dependency] = {}
        self.blobs: dict[str, Path] = {}
        self.elsewhere: set[str] = set()  # the digests of the files that are left out

    def task(self, job: Job, task: Task) -> Task:
        sides = []
        for side, build in zip(task.sides, self.builds[job.name, task.name], strict=True):
            self._folder(side.folder, targets.of(task.target))
            for folder in side.place.folders:
                self._folder(folder, None)
            for pin in side.pins:
                if not (material := build.request.used[pin.name]).dependency.manifest.is_environment:
                    self._dependency(side, pin, material)
            needs_toolkit = job.cell.backend == "cuda" and side.runtime and not side.place.container
            sides.append(self._with_toolkit(side) if needs_toolkit else side)
        return replace(task, sides=tuple(sides))

    def _dependency(self, side: RunEnvironment, pinned: PinFiles, material: Material) -> None:
        dependency, root = material.dependency, str(material.tree.root)
        has_digest = not (material.swapped or dependency.manifest.patches or dependency.manifest.source.git)
        if self.thin and has_digest and pinned.libraries():
            pin = Pin(version=dependency.pin.version, digest=material.tree.digest)
            self.left_out[root] = dependency.changed(pin=pin)
            self.elsewhere |= {file.sha256 for file in pinned.files.values() if file.kind != "link"}
        elif not Path(pinned.root).is_relative_to(side.folder):
            self._folder(pinned.root, None)

    def _folder(self, root: str, kind: Kind | None) -> None:
        found = {name: path for name, path in _walk(Path(root)) if not (kind and kind.is_spent(name))}
        index = trees.scan(Path(root), found)
        entries = self.folders.setdefault(root, {})
        for name, path in found.items():
            if path.is_symlink():
                entries[name] = Entry("link", str(path.readlink()))
            elif path.is_dir():
                entries[name] = Entry("folder")
            elif name in index:
                entries[name] = self._file(path, index[name])

    def _file(self, path: Path, file: trees.File) -> Entry:
        self.blobs.setdefault(file.sha256, path)
        modified = max(0, path.stat().st_mtime_ns)
        return Entry("program" if file.kind == "program" else "file", file.sha256, modified)

    def _with_toolkit(self, side: RunEnvironment) -> RunEnvironment:
        """The other machine has a driver, but may have no toolkit."""
        entries = self.folders[side.folder]
        pinned = {path.name: Path(each.root, path) for each in side.pins for path in each.libraries()}
        pending = [
            Path(side.folder, name) for name, entry in entries.items() if entry.kind in ("file", "program")
        ]
        pending, seen = [*filter(Path.exists, pending), *pinned.values()], set(pinned)
        while pending:
            for name in {name for name in binaries.needed(pending.pop()) if "/" not in name} - seen:
                seen.add(name)
                library = next(filter(Path.is_file, (Path(at, name).resolve() for at in side.runtime)), None)
                if library and (file := trees.identify(library)):
                    entries[f"{_RUNTIME}/{name}"] = self._file(library, file)
                    pending.append(library)
        return replace(side, runtime=(f"{side.folder}/{_RUNTIME}", *side.runtime))


def _walk(root: Path) -> Iterator[tuple[str, Path]]:
    """With folders, since a test may expect one that the build left empty."""
    for parent, folders, names in os.walk(root):
        folders[:] = (name for name in folders if name not in (".git", "__pycache__"))
        for path in (Path(parent, name) for name in (*folders, *names) if name != ".git"):
            yield path.relative_to(root).as_posix(), path
