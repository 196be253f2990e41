"""Building both sides of a question, and putting all that their checks need in one file."""

import os
from collections.abc import Iterator
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.dynamic import DynamicSegment
from elftools.elf.elffile import ELFFile
from msgspec.structs import replace

from gpuvendor.checks.job import Job, Task
from gpuvendor.checks.side import Side, Watched
from gpuvendor.config.manifest import Pin
from gpuvendor.config.project import Dependency, Project
from gpuvendor.config.settings import Target
from gpuvendor.remote import bundle
from gpuvendor.remote.bundle import Contents, Entry, Machine
from gpuvendor.system import console, tools, trees
from gpuvendor.trials import comparison
from gpuvendor.trials.comparison import Question
from gpuvendor.trials.scope import Scope
from gpuvendor.verdict.model import Report
from gpuvendor.worktree.materials import Material

_RUNTIME = "toolkit"  # in a side's folder: the toolkit's libraries that the side is linked to


def pack(project: Project, question: Question | Report, scope: Scope, path: Path, *, thin: bool) -> Contents:
    if isinstance(question, Report):
        contents = Contents(gpuvendor=version("gpuvendor"), machine=Machine.here(), report=question)
        bundle.write(path, contents, {})
        return contents
    with ExitStack() as stack:
        prepared, load = comparison.prepare(stack, project, question, scope), _Load(question, thin)
        with console.step(f"Packing {path}"):
            jobs = tuple(
                replace(job, tasks=tuple(load.task(job, task) for task in job.tasks)) for job in prepared.jobs
            )
            logs = (finding.log for finding in prepared.report.findings if finding.log)
            contents = Contents(
                gpuvendor=version("gpuvendor"),
                machine=Machine.here(),
                report=prepared.report,
                command=prepared.command,
                jobs=jobs,
                folders=load.folders,
                left_out=load.left_out,
                logs={log: Path(log).read_text(encoding="utf-8") for log in logs},
                cmake=str(tools.CMAKE_ROOT),
            )
            blobs = {sha256: file for sha256, file in load.blobs.items() if sha256 not in load.elsewhere}
            bundle.write(path, contents, blobs)
    return contents


class _Load:
    """What a bundle is to carry, gathered side by side."""

    def __init__(self, question: Question, thin: bool) -> None:
        self.trials, self.thin = (question.old, question.new), thin
        self.folders: dict[str, dict[str, Entry]] = {}
        self.left_out: dict[str, Dependency] = {}
        self.blobs: dict[str, Path] = {}
        self.elsewhere: set[str] = set()  # the digests of the files that are left out

    def task(self, job: Job, task: Task) -> Task:
        sides = []
        for side, trial in zip(task.sides, self.trials, strict=True):
            self._folder(side.folder, task.target)
            for watched in side.watched:
                self._dependency(side, watched, trial.material(watched.name, job.cell))
            sides.append(self._with_toolkit(side) if job.cell.backend == "cuda" and side.runtime else side)
        return replace(task, sides=tuple(sides))

    def _dependency(self, side: Side, watched: Watched, material: Material) -> None:
        dependency, root = material.dependency, str(material.tree.root)
        has_digest = not (material.swapped or dependency.manifest.patches or dependency.manifest.source.git)
        if self.thin and has_digest and watched.libraries():
            pin = Pin(version=dependency.pin.version, digest=material.tree.digest)
            self.left_out[root] = dependency.changed(pin=pin)
            self.elsewhere |= {file.sha256 for file in watched.files.values() if file.kind != "link"}
        elif not Path(watched.root).is_relative_to(side.folder):
            self._folder(watched.root, None)

    def _folder(self, root: str, target: Target | None) -> None:
        found = {name: path for name, path in _walk(Path(root)) if not (target and _is_spent(name, target))}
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

    def _with_toolkit(self, side: Side) -> Side:
        """The other machine has a driver, but may have no toolkit."""
        entries = self.folders[side.folder]
        pinned = {path.name: Path(each.root, path) for each in side.watched for path in each.libraries()}
        pending = [
            Path(side.folder, name) for name, entry in entries.items() if entry.kind in ("file", "program")
        ]
        pending, seen = [*filter(Path.exists, pending), *pinned.values()], set(pinned)
        while pending:
            for name in _linked_to(pending.pop()) - seen:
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


def _is_spent(name: str, target: Target) -> bool:
    """Whether only a later build would read it."""
    if target.suite:
        return name.endswith(".whl")
    return bool(target.build and target.build.cmake) and "/CMakeFiles/" in name and name.endswith(".o")


def _linked_to(path: Path) -> set[str]:
    with path.open("rb") as file:
        try:
            parts = (part for part in ELFFile(file).iter_segments() if isinstance(part, DynamicSegment))
            names = {vars(tag)["needed"] for part in parts for tag in part.iter_tags("DT_NEEDED")}
            return {name for name in names if "/" not in name}
        except ELFError:
            return set()
