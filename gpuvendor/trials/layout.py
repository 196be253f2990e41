"""A trial's scratch copy: the project's files, each dependency at its path, and each pin stated as tried."""

import os
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from gpuvendor.config.project import Project
from gpuvendor.config.settings import Cell, Target
from gpuvendor.errors import BadInput, EnvironmentFault
from gpuvendor.sources.project_files import Files
from gpuvendor.system import cache, files, git, process, secrets, trees
from gpuvendor.trials.trial import Trial
from gpuvendor.worktree import moves, patches, submodule


class Layout:
    def __init__(self, trial: Trial, cell: Cell, target: Target) -> None:
        self.checkout, self.project = trial.checkout, trial.checkout.project
        project = self.project
        self.original, self.prefix = project.top, project.from_top(".")
        placed = [dependency.name for dependency in project.select([]) if dependency.manifest.path]
        names = dict.fromkeys([*placed, *target.uses, *trial.moved])
        self.materials = [trial.material(name, cell) for name in names]
        self._sources = {name: folder / name for name, (folder, _) in self.checkout.files.items()}
        self.index = {name: file for name, (_, file) in self.checkout.files.items()}
        for material in self.materials:
            if not material.dependency.manifest.path:
                continue
            for name, file in material.tree.files.items():
                path = f"{self._path(material.dependency.manifest.path)}/{name}"
                self._sources[path], self.index[path] = material.tree.root / name, file
        self.files = _Files(project, self._sources, self)
        before = _Files(project, dict(self._sources), self)
        self._restate(trial)
        self.environment_edits = self._relock(trial, cell, target, before)  # by path from the project's root

    def _path(self, path: str | None) -> str:
        return f"{self.prefix}/{path}".removeprefix("./")

    def _restate(self, trial: Trial) -> None:
        """Edit the copies of the files that state a pin, so that they state the one that is tried."""
        planned = []
        for material in self.materials:
            new = material.dependency
            old = self.checkout.stated.get(new.name, new)
            if not material.swapped and (new.name in trial.moved or new.pin != old.pin):
                planned.append(moves.Move(old, new, None, moves.archive_hashes(self.project, new)))
        for file, change in moves.text_edits(planned).items():
            name = (self.project.root / file).resolve().relative_to(self.project.top).as_posix()
            if name not in self.index:
                if any(file == move.old.file for move in planned):
                    continue
                raise BadInput(
                    f"{file} states a pin, but git ignores it, so no trial has it", "Add it to git."
                )
            self._replace(name, change(files.read(self._sources[name], patches.SIZE_LIMIT, file)))

    def _relock(self, trial: Trial, cell: Cell, target: Target, before: Files) -> dict[str, bytes]:
        """Move the files of the target's environment to the trial's pins. Raises Unsolvable."""
        if not target.installed_from or trial.loan:
            return {}
        from gpuvendor.trials import locking

        pins = []
        for name in locking.pins_in(trial.pins.project, target.installed_from):
            new = trial.material(name, cell).dependency
            if name in trial.moved or name in cell.pins:
                pins.append((self.checkout.stated.get(name, new), new))
        edits = locking.edits(before, self.files, target.installed_from, pins)
        for file, data in edits.items():
            self._replace(self.project.real_path(file), data)
        return edits

    def _replace(self, name: str, data: bytes) -> None:
        edited = cache.temporary() / "edited"
        edited.write_bytes(data)
        shutil.copymode(self._sources[name], edited)
        self._sources[name], self.index[name] = edited, trees.identify(edited) or self.index[name]

    def write(self, top: Path, present: trees.Index) -> None:
        top.mkdir(parents=True, exist_ok=True)
        for name in present.keys() - self.index.keys():
            trees.drop(top, name)
        for name, file in self.index.items():
            if present.get(name) != file:
                trees.put(self._sources[name], top, name)
        if differing := trees.differences(trees.scan(top, self.index), self.index):
            raise EnvironmentFault(f"{differing[0]} changed while it was being copied", "Run it again.")

    def make_repository(self, top: Path) -> None:
        """Make the copy a git repository, in which `git describe` and `git submodule update` see the pins."""
        try:
            self._update_repository(top)
        except EnvironmentFault:  # it is damaged, or a run that was killed left it locked
            for git_dir in list(top.rglob(".git")):
                files.remove(git_dir)
            self._update_repository(top)

    def _update_repository(self, top: Path) -> None:
        repository, commit = self.project.repository, self.checkout.commit
        if not repository:
            return
        modules = {
            self._path(material.dependency.manifest.path): material.dependency
            for material in self.materials
            if material.dependency.manifest.vendor == "submodule" and not material.swapped
        }
        origin = secrets.without_login(repository.origin())
        settings = f'\tbare = false\n[remote "origin"]\n\turl = {git.quoted(origin)}\n'
        for path, entry in self.project.submodules.items():
            if path not in modules and (top / path).is_dir() and any((top / path).iterdir()):
                settings += f"[submodule {git.quoted(entry.name)}]\n\tupdate = none\n"
        git_dir = git.init_bare(top / ".git", commit or "", settings)
        (git_dir / "objects/info/alternates").write_bytes(
            os.fsencode(repository.common_dir / "objects") + b"\n"
        )
        tags = git.run("for-each-ref", "--format=%(objectname) %(refname)", "refs/tags", cwd=repository.top)
        (git_dir / "packed-refs").write_bytes(os.fsencode(tags))
        files.remove(git_dir / "shallow")
        if (repository.common_dir / "shallow").exists():
            shutil.copyfile(repository.common_dir / "shallow", git_dir / "shallow")
        if commit:
            (git_dir / "HEAD").write_text(commit + "\n")
        git.run("read-tree", commit or "--empty", cwd=top)
        links = "".join(
            f"{git.GITLINK} {dependency.pin.commit}\t{path}\0" for path, dependency in modules.items()
        )
        git.run("update-index", "--add", "--replace", "-z", "--index-info", cwd=top, feed=links)
        places = []
        for path, dependency in modules.items():
            place = moves.place_of(self.project, dependency)
            module = git_dir / place.git_dir.relative_to(repository.git_dir)
            places.append(place._replace(folder=top / path, git_dir=module))
        process.in_parallel(submodule.point, places, process.cores())
        if origin != repository.origin():
            _remove_logins(git_dir)


class _Files(Files):
    """A layout's files, as a package manager reads them."""

    def __init__(self, project: Project, sources: Mapping[str, Path], layout: Layout) -> None:
        super().__init__(project)
        self.sources, self.layout = sources, layout

    def read(self, name: str) -> bytes | None:
        path = self.sources.get(os.path.relpath((self.project.root / name).resolve(), self.project.top))
        return files.read(path, patches.SIZE_LIMIT, name) if path and path.is_file() else None

    def names(self) -> Iterable[str]:
        start = "" if self.layout.prefix == "." else f"{self.layout.prefix}/"
        return (name.removeprefix(start) for name in self.sources if name.startswith(start))

    def copy(self) -> Path:
        top = cache.temporary()
        self.layout.write(top, {})
        self.layout.make_repository(top)  # from which a package may take its version
        return top / self.layout.prefix


def _remove_logins(git_dir: Path) -> None:
    """Take origin's password out of the submodules' settings, where a relative address has brought it."""
    for path in git_dir.rglob("config"):
        if path.is_file():
            path.write_bytes(os.fsencode(secrets.without_login(os.fsdecode(path.read_bytes()))))
