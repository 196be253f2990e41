"""Making the tree match the pins."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from gpuvendor.config.project import Dependency, Project
from gpuvendor.sources import snapshots
from gpuvendor.system import console, git, process, trees
from gpuvendor.worktree import journal, lagging, materials, moves, staging, submodule, survey

# Transfers wait on the network more than on the cores.
THREADS = 8


def sync(project: Project, dependencies: Sequence[Dependency], *, force: bool = False) -> dict[str, str]:
    """Sync the dependencies, and return what was done for each. If one would lose work, none is touched."""
    gitlinks = project.gitlinks()
    project.submodules  # noqa: B018 (read once, before the threads)
    lags = {dependency.name: lagging.find(project, dependency, gitlinks) for dependency in dependencies}
    fresh, rest = [], []
    for dependency in dependencies:
        if not lags[dependency.name] and _needs_only_checkout(project, dependency):
            fresh.append(dependency)
        else:
            rest.append(dependency)

    def plan_if_needed(dependency: Dependency) -> moves.Move | None:
        if lag := lags[dependency.name]:
            return plan(project, dependency, lag.caught_up(project), force=force)
        if _is_in_sync(project, dependency, gitlinks):
            return None
        return plan(project, dependency, dependency, force=force)

    def check_out(dependency: Dependency) -> None:
        submodule.create(moves.place_of(project, dependency))

    planned = {move.new.name: move for move in process.in_parallel(plan_if_needed, rest, THREADS) if move}
    process.in_parallel(check_out, fresh, THREADS)
    if project.repository:
        settled = [dependency for dependency in (*fresh, *rest) if dependency.name not in planned]
        staging.register(project, [(dependency, dependency) for dependency in settled])
    if planned:
        journal.apply(project, list(planned.values()))

    done = {}
    for dependency in dependencies:
        name = dependency.name
        if lag := lags[name]:
            console.note(f"{lag.describe(planned[name].new)}.")
        if name in planned or dependency in fresh:
            done[name] = "synced"
        else:
            done[name] = "unchanged" if dependency.manifest.path else "cached"
    return done


def _needs_only_checkout(project: Project, dependency: Dependency) -> bool:
    """Whether it is an empty submodule with no patch to apply and no other file to update."""
    manifest = dependency.manifest
    plain = manifest.vendor == "submodule" and not manifest.patches and not manifest.also_pinned_in
    return plain and survey.is_empty(survey.folder_of(project, dependency))


def _is_in_sync(project: Project, dependency: Dependency, gitlinks: dict[str, str]) -> bool:
    """A dependency that lives only in the cache is fetched on the way."""
    if not dependency.manifest.path:
        materials.prepare(project, dependency)
    elif project.is_dormant(dependency) and survey.is_empty(survey.folder_of(project, dependency)):
        return False  # the user named it, so it is wanted now
    return not survey.problems(project, dependency, gitlinks) and not _lacks_nested(project, dependency)


def plan(project: Project, old: Dependency, new: Dependency, *, force: bool = False) -> moves.Move:
    """The move that puts `new` in the tree. Local edits stop it, unless `force` sets them aside."""
    material = materials.prepare(project, new)
    for patch in material.taken:
        console.note(f"{patch} is already in {new.name} {new.pin.label}; remove it from {new.file}.")
    if force and new.manifest.path:
        _set_aside(project, new, material.tree.files)
    else:
        moves.refuse_to_lose_work(project, new, [material.tree.files], deletions=False)
    return moves.plan(project, old, material._replace(dependency=new))


def _lacks_nested(project: Project, dependency: Dependency) -> bool:
    """Whether a submodule has a submodule of its own that should be checked out, and is not."""
    if dependency.manifest.vendor != "submodule":
        return False
    folder = survey.folder_of(project, dependency)
    if not (folder / ".gitmodules").is_file():
        return False
    listed = git.submodules("--file", ".gitmodules", cwd=folder)
    empty = {path for path in listed if (folder / path).is_dir() and survey.is_empty(folder / path)}
    return any(listed[path].update != "none" for path in empty - set(snapshots.uninitialised(folder)))


def _set_aside(project: Project, dependency: Dependency, wanted: trees.Index) -> None:
    """Back up the edited files and the local commits that a forced sync is about to replace."""
    folder = survey.folder_of(project, dependency)
    if survey.is_empty(folder):
        return
    if edited := trees.scan(folder, survey.edits(project, dependency, [wanted], deletions=False)):
        (project.state_dir / "backups").mkdir(parents=True, exist_ok=True)
        backup = Path(tempfile.mkdtemp(prefix=f"{dependency.name}-", dir=project.state_dir / "backups"))
        for name in edited:
            trees.put(folder / name, backup, name)
        console.note(f"The edited files of {dependency.name} are kept in {backup}.")
    checkout = submodule.inspect(folder)
    if checkout and submodule.has_own_commits(folder):
        branch = f"gpuvendor-backup-{checkout.commit[:12]}"
        git.run("branch", "--force", branch, cwd=folder)
        console.note(f"The local commits of {dependency.name} are kept on its branch {branch}.")
