"""One dependency's way from what the tree holds to a pin. Each step can be repeated after a crash."""

import functools
import os
from collections.abc import Callable, Sequence

from msgspec import Struct

from gpuvendor import sources
from gpuvendor.config import document, edit, values
from gpuvendor.config.project import Dependency, Project
from gpuvendor.errors import BadInput
from gpuvendor.system import console, files, git, trees
from gpuvendor.worktree import materials, other_pins, submodule, survey

Edit = Callable[[bytes], bytes]


class Move(Struct, frozen=True):
    old: Dependency
    new: Dependency
    before: trees.Index | None  # the folder when the move was planned; None leaves it alone
    hashes: dict[str, str]

    @property
    def dropped(self) -> list[str]:
        return [patch for patch in self.old.manifest.patches if patch not in self.new.manifest.patches]


def archive_hashes(project: Project, dependency: Dependency) -> dict[str, str]:
    if not other_pins.needs_hashes(dependency):
        return {}
    return sources.upstream(project, dependency).archive_hashes(dependency.pin)


def plan(project: Project, old: Dependency, new: materials.Material) -> Move:
    """Everything that can refuse a move does so here, before anything is written."""
    stays_empty = (
        project.is_dormant(old) and survey.is_empty(survey.folder_of(project, old)) and old != new.dependency
    )
    before = survey.present(project, old, new.tree.files) if old.manifest.path and not stays_empty else None
    move = Move(old, new.dependency, before, archive_hashes(project, new.dependency))
    if old.manifest.vendor == "submodule":
        place_of(project, new.dependency)
    other_pins.refuse_other_flavour(old.pin, new.dependency.pin, survey.claims(project, old))
    for file, change in text_edits([move]).items():
        change(materials.read(project, file))
    return move


def undoing(project: Project, move: Move) -> Move:
    """The way back from a move that was begun."""
    written = None if move.before is None else materials.prepare(project, move.new).tree.files
    return Move(move.old, move.old, written, archive_hashes(project, move.old))


def refuse_to_lose_work(
    project: Project, dependency: Dependency, known: Sequence[trees.Index], *, deletions: bool
) -> None:
    if not dependency.manifest.path or survey.is_empty(folder := survey.folder_of(project, dependency)):
        return
    edited = survey.edits(project, dependency, known, deletions=deletions)
    if edited and not deletions:
        known = [*known, *survey.committed_baseline(project, dependency)]
        edited = survey.edits(project, dependency, known, deletions=deletions)
    name = dependency.name
    if edited:
        raise BadInput(
            f"{dependency.manifest.path} has local edits, which are left as they are: {survey.few(edited)}",
            f"Keep them with `gpuvendor patch {name}`, "
            f"or set them aside with `gpuvendor sync --force {name}`. "
            f"If they are another release, name it: `gpuvendor bump {name} --to REF`.",
        )
    checkout = submodule.inspect(folder)
    if checkout and checkout.commit != dependency.pin.commit and submodule.has_own_commits(folder):
        raise BadInput(
            f"{dependency.manifest.path} has local commits that are on no branch, so it was not changed",
            f"Put them on one: `git -C {dependency.manifest.path} branch NAME`.",
        )


def _edit_manifest(move: Move, data: bytes) -> bytes:
    file = move.old.file
    text = edit.set_pin(document.decode_text(data, file), move.new.pin, file)
    if move.dropped:
        text = edit.drop_patch(
            text, lambda patch: values.relative_path("patches", patch) in move.dropped, file
        )
    return text.encode()


def text_edits(moves: Sequence[Move]) -> dict[str, Edit]:
    """For each file that states a pin, the function that moves it. Dependencies may share a file."""
    steps: dict[str, list[Edit]] = {}
    for move in moves:
        for file in dict.fromkeys(other.file for other in move.new.manifest.also_pinned_in):
            steps.setdefault(file, []).append(
                functools.partial(other_pins.rewrite, move.new, file, hashes=move.hashes)
            )
        if move.old != move.new:
            steps.setdefault(move.old.file, []).append(functools.partial(_edit_manifest, move))
    return {
        file: functools.partial(functools.reduce, lambda data, step: step(data), chain)
        for file, chain in steps.items()
    }


def unused_patches(project: Project, moves: Sequence[Move]) -> set[str]:
    """The patches that the moves drop, and that no other manifest lists."""
    dependencies = {**project.dependencies, **{move.new.name: move.new for move in moves}}
    listed = {patch for dependency in dependencies.values() for patch in dependency.manifest.patches}
    return {patch for move in moves for patch in move.dropped} - listed


def place_of(project: Project, dependency: Dependency) -> submodule.Place:
    from gpuvendor.sources.git import GitUpstream

    if not project.repository:
        raise BadInput(f"{dependency.file}: vendor: a submodule needs a git repository", "Run `git init`.")
    ours, theirs = project.repository.object_format, git.object_format(dependency.pin.commit or "")
    if ours != theirs:
        raise BadInput(
            f"{dependency.file}: vendor: git cannot hold a {theirs} submodule in a {ours} repository",
            "Use `vendor: copy` or `vendor: cache`.",
        )
    folder, path = survey.folder_of(project, dependency), project.from_top(dependency.manifest.path or "")
    name = project.submodules[path].name if path in project.submodules else path
    if other := next(
        (at for at, entry in project.submodules.items() if entry.name == name and at != path), None
    ):
        raise BadInput(
            f"{dependency.file}: path: .gitmodules gives the name {name} to the submodule at {other}",
            "Choose another path, or rename that entry.",
        )
    files.inside(project.top, ".gitmodules")
    git_dir = files.inside(project.repository.git_dir / "modules", name)
    upstream, commit = GitUpstream(project, dependency), dependency.pin.commit or ""
    return submodule.Place(folder, git_dir, upstream.url, commit, (folder, git_dir), absent=upstream.absent())


def move_files(project: Project, move: Move) -> None:
    if move.before is None:
        return
    folder, tree = survey.folder_of(project, move.new), materials.prepare(project, move.new).tree
    folder.mkdir(parents=True, exist_ok=True)
    names = [*sorted(move.before.keys() - tree.files.keys()), *tree.files]
    for name in names:
        before, wanted = move.before.get(name), tree.files.get(name)
        if before == wanted or (now := trees.identify(folder / name)) == wanted:
            continue
        in_the_way = wanted and not now and (folder / name).is_dir() and next(trees.walk(folder / name), None)
        if now not in (before, None) or in_the_way:
            console.note(f"Kept {move.new.manifest.path}/{name}, which was edited while the pin was moving.")
        elif wanted:
            trees.put(tree.root / name, folder, name)
        else:
            trees.drop(folder, name)
    if move.new.manifest.vendor == "submodule":
        submodule.point(place_of(project, move.new))
    elif project.repository:
        _tell_git(
            project.repository, move.new.manifest.vendor, project.from_top(move.new.manifest.path or "")
        )
    survey.remember_placed(project, move.new, tree.files)


def _tell_git(repository: git.Repository, vendor: str, path: str) -> None:
    """To ignore the folder, or to keep its line ends. Its private lists change no file of the user's."""
    literal = "".join("\\" * (character in "*?[\\ ") + character for character in path)
    if vendor == "cache":
        name, rule = "exclude", f"/{literal}/"
    else:
        name, rule = "attributes", git.quoted(f"/{literal}/**") + " -text"
    file, line = repository.common_dir / "info" / name, os.fsencode(f"\n{rule}\n")
    if line not in (rules := file.read_bytes() if file.exists() else b""):
        files.write(file, rules + line)
