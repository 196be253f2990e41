"""Making the tree match the pins."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from gpuvendor.config.project import Dependency, Project
from gpuvendor.sources import snapshots
from gpuvendor.system import console, git, process, trees
from gpuvendor.worktree import journal, materials, moves, staging, submodule, survey

# Transfers wait on the network more than on the cores.
THREADS = 8


def sync(project: Project, dependencies: Sequence[Dependency], *, force: bool = False) -> dict[str, str]:
    """What was done for each dependency. If one would lose work, none is touched."""
    gitlinks = project.repository.gitlinks() if project.repository else {}
    project.submodules  # noqa: B018 (read once, before the threads)
    fresh = [each for each in dependencies if _is_fresh(project, each)]
    rest = [each for each in dependencies if not _is_fresh(project, each)]
    planned = process.in_parallel(lambda each: _plan(project, each, gitlinks, force), rest, THREADS)
    process.in_parallel(lambda each: submodule.create(moves.place_of(project, each)), fresh, THREADS)
    if project.repository:
        checked_out = fresh + [each for each, move in zip(rest, planned, strict=True) if not move]
        staging.register(project, [(each, each) for each in checked_out])
    if needed := [move for move in planned if move]:
        journal.apply(project, needed)
    written = {each.name for each in (*fresh, *(move.new for move in needed))}
    return {
        each.name: "synced" if each.name in written else "unchanged" if each.manifest.path else "cached"
        for each in dependencies
    }


def _is_fresh(project: Project, dependency: Dependency) -> bool:
    """An empty submodule that needs no more than a checkout."""
    manifest = dependency.manifest
    plain = manifest.vendor == "submodule" and not manifest.patches and not manifest.also_pinned_in
    return plain and survey.is_empty(survey.folder_of(project, dependency))


def _plan(
    project: Project, dependency: Dependency, gitlinks: dict[str, str], force: bool
) -> moves.Move | None:
    if not dependency.manifest.path:
        materials.prepare(project, dependency)
    elif project.is_dormant(dependency) and survey.is_empty(survey.folder_of(project, dependency)):
        return moves.plan(project, dependency, _material(project, dependency))
    if not survey.problems(project, dependency, gitlinks) and not _lacks_nested(project, dependency):
        return None
    material = _material(project, dependency)
    if force and dependency.manifest.path:
        _set_aside(project, dependency, material.tree.files)
    else:
        moves.refuse_to_lose_work(project, dependency, [material.tree.files], deletions=False)
    return moves.plan(project, dependency, material)


def _material(project: Project, dependency: Dependency) -> materials.Material:
    material = materials.prepare(project, dependency)
    for patch in material.taken:
        console.note(
            f"{patch} is already in {dependency.name} {dependency.pin.label}; "
            f"remove it from {dependency.file}."
        )
    return material._replace(dependency=dependency)


def _lacks_nested(project: Project, dependency: Dependency) -> bool:
    if dependency.manifest.vendor != "submodule":
        return False
    folder = survey.folder_of(project, dependency)
    listed = git.submodules("--file", ".gitmodules", cwd=folder) if (folder / ".gitmodules").is_file() else {}
    empty = {path for path in listed if (folder / path).is_dir() and survey.is_empty(folder / path)}
    return any(listed[path].update != "none" for path in empty - set(snapshots.uninitialised(folder)))


def _set_aside(project: Project, dependency: Dependency, wanted: trees.Index) -> None:
    folder = survey.folder_of(project, dependency)
    if survey.is_empty(folder):
        return
    if edited := trees.scan(folder, survey.edits(project, dependency, [wanted], deletions=False)):
        (project.state_dir / "backups").mkdir(parents=True, exist_ok=True)
        backup = Path(tempfile.mkdtemp(prefix=f"{dependency.name}-", dir=project.state_dir / "backups"))
        for name in edited:
            trees.put(folder / name, backup, name)
        console.note(f"The edited files of {dependency.name} are kept in {backup}.")
    if (checkout := submodule.inspect(folder)) and submodule.has_own_commits(folder):
        branch = f"gpuvendor-backup-{checkout.commit[:12]}"
        git.run("branch", "--force", branch, cwd=folder)
        console.note(f"The local commits of {dependency.name} are kept on its branch {branch}.")
