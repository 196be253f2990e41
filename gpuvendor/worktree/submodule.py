"""Real git submodules, made from the cache's snapshots and without the cost of a clone."""

import os
import shutil
from pathlib import Path
from typing import NamedTuple

from gpuvendor.sources import history, selection, snapshots
from gpuvendor.system import console, files, git, network, trees

# Without this, git falls back to the project's repository when a submodule's own is broken.
_OWN = "--git-dir=.git"
_FETCH = (*git.HERE, "fetch", "--quiet", "--no-recurse-submodules", "--no-auto-gc")
_FIELDS_BEFORE_PATH = {"1": 8, "u": 10}  # in the changed and the unmerged entries of `git status`
_SHALLOW_KEPT = "shallow.gpuvendor"


class Checkout(NamedTuple):
    commit: str
    changed: list[str]  # files that differ from it, and new ones that are not ignored


class Place(NamedTuple):
    folder: Path
    git_dir: Path  # where its repository goes, if it has none yet
    url: str
    commit: str
    nearby: tuple[Path, ...] = ()  # local repositories that may have the commit already
    depth: int = 0  # how deeply it is nested in other submodules
    absent: frozenset[str] = frozenset()  # nested submodules that stay empty

    def snapshot(self) -> Path:
        return snapshots.get(self.url, self.commit, self.nearby, self.depth)

    def inner(self, git_dir: Path, files_at: Path) -> list[tuple[str, "Place"]]:
        """The nested submodules that are to be checked out, with their paths."""
        if not (files_at / ".gitmodules").is_file():
            return []
        places = []
        for path, entry, commit in snapshots.nested(git_dir, self.url, self.commit):
            if path in self.absent:
                continue
            files.inside(files_at, path)
            place = Place(
                folder=self.folder / path,
                git_dir=files.inside(git_dir / "modules", entry.name),
                url=entry.url,
                commit=commit,
                nearby=tuple(near / path for near in self.nearby),
                depth=self.depth + 1,
                absent=snapshots.below(self.absent, path),
            )
            places.append((path, place))
        return places


def inspect(folder: Path) -> Checkout | None:
    """The commit and the changed files of a checkout, those of nested submodules included."""
    if not (folder / ".git").exists():
        return None
    options = ("--porcelain=v2", "--branch", "--no-ahead-behind", "--no-renames", "--ignore-submodules=none")
    head, *entries = git.quick_names(_OWN, "status", "-z", "--untracked-files=all", *options, cwd=folder)
    changed = []
    for entry in entries:
        kind = entry[0]
        if kind == "#":
            continue
        name = entry.split(" ", _FIELDS_BEFORE_PATH.get(kind, 1))[-1].rstrip("/")
        nested = None if (folder / name).is_symlink() else inspect(folder / name)
        if not nested:
            changed.append(name)
            continue
        changed += [f"{name}/{file}" for file in nested.changed]
        has_other_commit = kind == "1" and entry.split()[2].startswith("SC")
        if has_other_commit or kind == "?":
            changed.append(name)
    return Checkout(head.split()[-1], [name for name in changed if "__pycache__" not in name.split("/")])


def unwatched(folder: Path) -> list[str]:
    """The files that git was told not to look at, by --assume-unchanged or --skip-worktree."""
    listed = git.quick_names(_OWN, "ls-files", "-zv", "--recurse-submodules", cwd=folder)
    return [line[2:] for line in listed if line[0] in "hsS"]


def has_own_commits(folder: Path) -> bool:
    """Whether moving HEAD would leave a commit that was made here on no branch."""
    if git.ask("for-each-ref", "--count=1", "--contains=HEAD", cwd=folder):
        return False
    made_here = git.ask("reflog", "show", "--format=%H %gs", "HEAD", cwd=folder) or ""
    head = git.ask("rev-parse", "HEAD", cwd=folder)
    verbs = ("commit", "rebase", "cherry-pick", "merge", "revert", "am")
    return any(line.startswith(f"{head} {verb}") for line in made_here.splitlines() for verb in verbs)


def create(place: Place) -> None:
    """Fill an empty folder in one step."""
    partial = files.partial(place.folder)
    try:
        files.remove(partial)
        partial.mkdir(parents=True)
        _fill(place, partial)
        partial.rename(place.folder)
    finally:
        files.remove(partial)


def _fill(place: Place, folder: Path) -> None:
    _set_head(place, place.git_dir)
    # The repository has no files checked out, so a lock on its index is that of a git that was killed.
    (place.git_dir / "index.lock").unlink(missing_ok=True)
    snapshots.check_out(place.git_dir, place.commit, folder, place.git_dir / "index")
    names = list(trees.walk(folder))
    attributes = [folder / name for name in names if name.endswith(".gitattributes")]
    if any(not path.is_symlink() and b"filter=lfs" in path.read_bytes() for path in attributes):
        selection.refuse_lfs(folder, names, place.url)
    (folder / ".git").write_bytes(_pointer(place))
    for path, inner in place.inner(place.git_dir, folder):
        try:
            _fill(inner, folder / path)
            _activate(inner, place.git_dir)
        except history.Refused as refusal:
            console.note(f"Going on without {inner.folder}: {refusal.cause}")


def point(place: Place) -> None:
    """Make a folder a checkout of the commit, leaving its files as they are. Safe to repeat."""
    marker = place.folder / ".git"
    git_dir = place.git_dir
    is_scratch = place.folder not in place.nearby
    if is_scratch:
        _return_history(git_dir)
    if marker.exists():
        git_dir = Path(git.run(_OWN, "rev-parse", "--absolute-git-dir", cwd=place.folder).removesuffix("\n"))
    _set_head(place, git_dir)
    if not marker.exists():
        files.write(marker, _pointer(place))
    own = git.Repository(top=place.folder, git_dir=git_dir, common_dir=git_dir)
    nested = dict(place.inner(git_dir, place.folder))
    if (git_dir / "index").exists():
        for path in own.gitlinks().keys() - nested.keys():
            _forget(place.folder, path)
    git.run("read-tree", "--no-recurse-submodules", "--reset", place.commit, cwd=place.folder)
    git.attempt("update-index", "-q", "--refresh", cwd=place.folder)
    for inner in nested.values():
        _activate(inner, git_dir)
        point(inner)
    for path in own.gitlinks():
        files.inside(place.folder, path).mkdir(parents=True, exist_ok=True)
    if is_scratch:
        _borrow_history(place, git_dir)


def _borrow_history(place: Place, git_dir: Path) -> None:
    """Let `git describe` in a scratch copy see the commits and tags that this machine has anyway."""
    if not (git_dir / "shallow").exists():
        return
    nearby = [near for near in place.nearby if (near / "HEAD").is_file()]
    for lender in (history.folder_of(place.url), *nearby):
        is_whole = lender.is_dir() and not (lender / "shallow").exists()
        if is_whole and (tags := history.tags_before(lender, place.commit)):
            (git_dir / "shallow").replace(git_dir / _SHALLOW_KEPT)
            (git_dir / "objects/info/alternates").write_bytes(bytes(lender / "objects") + b"\n")
            (git_dir / "packed-refs").write_bytes(os.fsencode(tags))
            return


def _return_history(git_dir: Path) -> None:
    """Undo `_borrow_history`. Borrowed commits lack their files, yet git would not fetch them again."""
    if (git_dir / _SHALLOW_KEPT).exists():
        files.remove(git_dir / "packed-refs")
        files.remove(git_dir / "objects/info/alternates")
        (git_dir / _SHALLOW_KEPT).replace(git_dir / "shallow")


def _forget(folder: Path, path: str) -> None:
    """Remove what marks a nested submodule that is gone. Its repository stays, as with `git rm`."""
    if not (folder / path).is_symlink():
        for marker in list((folder / path).rglob(".git")):
            trees.drop(folder, marker.relative_to(folder).as_posix())


def _activate(inner: Place, outer: Path) -> None:
    """What `git submodule init` does for a nested submodule."""
    key = f"submodule.{inner.git_dir.relative_to(outer / 'modules')}.url"
    git.run(*git.HERE, "config", "--", key, inner.url, cwd=outer)


def _pointer(place: Place) -> bytes:
    return os.fsencode(f"gitdir: {os.path.relpath(place.git_dir, place.folder)}\n")


def _set_head(place: Place, git_dir: Path) -> None:
    """Make the commit the HEAD of the repository, cloning or fetching if need be."""
    if not git_dir.exists():
        _clone(place, git_dir)
        return
    # Check all of the commit's objects, since a fetch that was cut short leaves only some.
    check = ("rev-list", "--quiet", "--objects", place.commit, "--not", "--all")
    if git.attempt(*git.HERE, *check, cwd=git_dir).code:
        _fetch(place, git_dir)
        # Not forced, so a tag of that name that is here already stays.
        git.attempt(*_FETCH, place.snapshot(), "refs/tags/*:refs/tags/*", cwd=git_dir, env=snapshots.LOCALLY)
    git.run(*git.HERE, "update-ref", "--no-deref", "-m", "gpuvendor", "HEAD", place.commit, cwd=git_dir)


def _fetch(place: Place, git_dir: Path) -> None:
    """Fetch the commit. A full clone fetches from upstream if it can, so that it does not become shallow."""
    if not (git_dir / "shallow").exists() and not network.offline:
        env = snapshots.NOT_TYPED if place.depth else {}
        if not git.remote(*_FETCH, "--", place.url, place.commit, cwd=git_dir, env=env).code:
            return
    shallow = ("--depth=1", "--no-tags", place.snapshot(), place.commit)
    git.run(*_FETCH, *shallow, cwd=git_dir, env=snapshots.LOCALLY)


def _clone(place: Place, git_dir: Path) -> None:
    snapshot = place.snapshot()
    partial = files.partial(git_dir)
    settings = (
        f"\tbare = false\n\tlogallrefupdates = true\n"
        f"\tworktree = {git.quoted(os.path.relpath(place.folder, git_dir))}\n"
        f'[remote "origin"]\n\turl = {git.quoted(place.url)}\n\tfetch = +refs/heads/*:refs/remotes/origin/*\n'
    )
    files.remove(partial)
    git.init_bare(partial, place.commit, settings)
    for pack in snapshot.glob("objects/pack/*"):
        shutil.copyfile(pack, partial / "objects/pack" / pack.name)
    shutil.copytree(snapshot / "refs/tags", partial / "refs/tags", dirs_exist_ok=True)
    for name in ("HEAD", "shallow"):
        (partial / name).write_text(place.commit + "\n")
    partial.rename(git_dir)
