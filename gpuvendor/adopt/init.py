"""Adopting a repository: a manifest for each pin that has none."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from gpuvendor.adopt import exclusions, manifests, starter
from gpuvendor.adopt.adoption import Adopted, Adoption
from gpuvendor.adopt.exclusions import Exclusions
from gpuvendor.adopt.pin_sites import Skipped
from gpuvendor.adopt.project_files import ProjectFiles
from gpuvendor.config import decode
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
    is_first: bool  # there was no project file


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


def run(only: Sequence[str] = (), exclude: Sequence[str] = ()) -> Outcome:
    with _opened() as project:
        if (project.root / MANIFESTS).is_file():
            raise BadInput(f"{MANIFESTS} is a file, where gpuvendor needs a folder", "Rename it.")
        settings_file = next((name for name in SETTINGS_FILES if (project.root / name).exists()), None)
        excluded = Exclusions([*project.settings.init.exclude, *exclude])
        texts = ProjectFiles(project, excluded.has_file)
        adopted, skipped = _adopt(project, texts, only, excluded, is_first=not settings_file)
        present = list(project.dependencies.values())
        dependencies = [*present, *(entry.dependency for entry in adopted)]
        new = {entry.dependency.file: manifests.text(entry.dependency) for entry in adopted}
        if not settings_file:
            new[SETTINGS_FILES[0]] = starter.settings(texts, dependencies, excluded.globs)
        elif not set(exclude) <= set(project.settings.init.exclude):
            text = projects.read_text(project.root / settings_file, settings_file)
            new[settings_file] = exclusions.with_globs(text, settings_file, excluded.globs)
        for file, content in new.items():
            files.write(files.inside(project.root, file), content.encode())
        exclusions.remember(project, (dependency.name for dependency in dependencies))
        project = projects.load(project.root)
        unfetched = [dependency.name for dependency in dependencies if _is_unfetched(project, dependency)]
    return Outcome(
        root=project.root,
        adopted=adopted,
        present=present,
        skipped=skipped,
        written=list(new),
        unfetched=unfetched,
        is_first=not settings_file,
    )


def _adopt(
    project: Project, texts: ProjectFiles, only: Sequence[str], excluded: Exclusions, *, is_first: bool
) -> tuple[list[Adopted], list[Skipped]]:
    def is_wanted(name: str) -> bool:
        return exclusions.is_named(name, only) if only else not excluded.has_name(name)

    adoption = Adoption(project, texts, is_wanted)
    names = {*project.dependencies, *(site.name for site in adoption.sites)}
    names |= {skipped.name for skipped in adoption.skipped}
    for wanted in only:
        if not any(exclusions.is_named(name, [wanted]) for name in names):
            raise BadInput(f"--only: the project has no pin named {wanted!r}", decode.suggest(wanted, names))
    return adoption.run(deleted=() if only or is_first else exclusions.deleted(project))


def _is_unfetched(project: Project, dependency: Dependency) -> bool:
    if not dependency.manifest.path or project.is_dormant(dependency):
        return False
    return survey.is_empty(survey.folder_of(project, dependency))
