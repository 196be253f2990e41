"""Adopting a repository: a manifest for each pin that has none. No file that exists is changed."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from gpuvendor.adopt import manifests, starter
from gpuvendor.adopt.adoption import Adopted, Adoption
from gpuvendor.adopt.pin_sites import Skipped
from gpuvendor.adopt.project_files import ProjectFiles
from gpuvendor.config import project as projects
from gpuvendor.config.project import MANIFESTS, SETTINGS_FILES, Dependency, Project
from gpuvendor.config.settings import Settings
from gpuvendor.errors import BadInput
from gpuvendor.system import files, git
from gpuvendor.worktree import survey, workspace


class Outcome(NamedTuple):
    root: Path
    adopted: list[Adopted]
    present: list[Dependency]  # had a manifest before
    skipped: list[Skipped]
    written: list[str]
    unfetched: list[str]  # submodules that are not checked out


@contextmanager
def _opened() -> Iterator[Project]:
    """The project that is here; or a new one, at the top of the repository."""
    here = Path.cwd().resolve()
    repository, root = git.discover(here), projects.find_root(here)
    if root and (not repository or root.is_relative_to(repository.top)):
        with workspace.for_writing() as project:
            yield project
        return
    empty = Project(repository.top if repository else here, Settings(format=1), {})
    with files.locked(empty.state_dir / "lock", "this project"):
        yield Project(empty.root, empty.settings, _present(empty.root))


def _present(root: Path) -> dict[str, Dependency]:
    try:
        return projects.load_manifests(root)
    except BadInput as error:
        remedy = f"gpuvendor reads each YAML file in {MANIFESTS}/: fix this one, or move it into a subfolder."
        raise BadInput(error.cause, remedy) from None


def run() -> Outcome:
    with _opened() as project:
        if (project.root / MANIFESTS).is_file():
            raise BadInput(f"{MANIFESTS} is a file, where gpuvendor needs a folder", "Rename it.")
        texts = ProjectFiles(project)
        adoption = Adoption(project, texts)
        adopted, skipped = adoption.run()
        present = list(project.dependencies.values())
        new = {each.dependency.file: manifests.text(each.dependency) for each in adopted}
        every = [*present, *(each.dependency for each in adopted)]
        if not any((project.root / name).exists() for name in SETTINGS_FILES):
            patched = {site.source.address for site in adoption.sites if site.is_patched}
            samples = starter.compile_targets(texts, every, patched)
            new[SETTINGS_FILES[0]] = starter.settings(texts, every, samples)
            told = {each.name: (each.summary,) for each in samples}
            adopted = [
                each._replace(notes=each.notes + told.get(each.dependency.name, ())) for each in adopted
            ]
        for file, content in new.items():
            files.write(files.inside(project.root, file), content.encode())
        project = projects.load(project.root)
        unfetched = [
            each.name
            for each in every
            if each.manifest.path
            and not project.is_dormant(each)
            and survey.is_empty(survey.folder_of(project, each))
        ]
    return Outcome(project.root, adopted, present, skipped, list(new), unfetched)
