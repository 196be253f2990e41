"""Folders of files, known by their content."""

import functools
import hashlib
import os
import shutil
import stat
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from gpuvendor.system import cache, files

# A file this young could change again within one tick of a coarse file system clock.
_SETTLED_NS = 2_000_000_000
_NOT_CONTENT = (".git", "__pycache__")


class File(NamedTuple):
    sha256: str
    kind: str  # file, program or link


Index = dict[str, File]


class Tree(NamedTuple):
    """A folder in the cache, with the files that it must hold."""

    root: Path
    files: Index

    @property
    def digest(self) -> str:
        return digest(self.files)

    @property
    def name(self) -> str:
        return self.root.parent.name


def walk(root: Path) -> Iterator[str]:
    """The files and links below a folder. Links are not followed."""
    pending = [""]
    while pending:
        folder = pending.pop()
        with suppress(FileNotFoundError, NotADirectoryError), os.scandir(root / folder) as found:
            for entry in found:
                if entry.name in _NOT_CONTENT:
                    continue
                if entry.is_dir(follow_symlinks=False):
                    pending.append(f"{folder}{entry.name}/")
                else:
                    yield folder + entry.name


def identify(path: Path) -> File | None:
    try:
        mode = path.lstat().st_mode
    except (FileNotFoundError, NotADirectoryError):
        return None
    if stat.S_ISLNK(mode):
        return File(hashlib.sha256(os.readlink(bytes(path))).hexdigest(), "link")  # noqa: PTH115
    if not stat.S_ISREG(mode):
        return None
    with path.open("rb") as file:
        content = hashlib.file_digest(file, "sha256").hexdigest()
    return File(content, "program" if mode & stat.S_IXUSR else "file")


def _not_below_links(root: Path, names: Iterable[str]) -> Iterator[str]:
    @functools.cache
    def is_real(folder: str) -> bool:
        return not folder or (is_real(folder.rpartition("/")[0]) and not (root / folder).is_symlink())

    return (name for name in names if is_real(name.rpartition("/")[0]))


def scan(root: Path, names: Iterable[str] | None = None) -> Index:
    """What a folder holds now. Only files whose inode, size or times have changed are read again."""
    record = cache.note("scan", root)
    known = cache.load(record, dict[bytes, tuple[str, File]]) or {}
    kept: dict[bytes, tuple[str, File]] = {}
    index: Index = {}
    settled, base = time.time_ns() - _SETTLED_NS, os.fsencode(root) + b"/"
    for name in sorted(walk(root) if names is None else _not_below_links(root, names)):
        raw = os.fsencode(name)
        try:
            status = os.lstat(base + raw)
        except (FileNotFoundError, NotADirectoryError):
            continue
        signature = f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        before = known.get(raw)
        file = before[1] if before and before[0] == signature else identify(root / name)
        if file:
            index[name] = file
            if status.st_ctime_ns < settled:
                kept[raw] = (signature, file)
    if not kept.items() <= known.items():
        cache.store(record, kept if names is None else known | kept)
    return index


def digest(index: Index) -> str:
    """The digest of a pin. It leaves out the executable bit, which archives do not agree on."""
    total = hashlib.sha256()
    for name in sorted(index, key=os.fsencode):
        kind = "link" if index[name].kind == "link" else "file"
        total.update(os.fsencode(f"{kind} {index[name].sha256} {name}\0"))
    return "sha256:" + total.hexdigest()


def differences(one: Index, other: Index) -> list[str]:
    """The files that only one has, or whose content differs."""
    absent = File("", "")
    names = one.keys() | other.keys()
    return sorted(name for name in names if one.get(name, absent).sha256 != other.get(name, absent).sha256)


def stamp(root: Path) -> str:
    """A key that changes with any write below a folder. It reads no file, since a toolkit has gigabytes."""
    found = ((name, os.lstat(f"{root}/{name}")) for name in sorted(walk(root)))
    return files.key([(name, status.st_size, status.st_mtime_ns, status.st_mode) for name, status in found])


def obtain_folder(
    kind: str, name: str, title: str, make: Callable[[Path], None], *, in_place: bool = False
) -> Path:
    """Return the cache entry's folder `root`, which `make` fills if it is missing or has been written to.

    It is made elsewhere and moved there, unless it must be made `in_place`. It is whole once it has a seal.
    """
    entry = cache.claim(kind, name)
    with files.locked(cache.lock_file(f"{kind}-{name}"), title):
        if not is_untouched(entry):
            made = cache.temporary()
            if in_place:
                cache.publish(made, entry)
                made = entry
            make(made / "root")
            cache.store(made / "seal", stamp(made / "root"))
            if not in_place:
                cache.publish(made, entry)
    return entry / "root"


def is_untouched(entry: Path) -> bool:
    """Whether an entry of `obtain_folder` is as it was made. One that has been written to is removed."""
    return bool(
        cache.checked(entry, lambda: cache.load(entry / "seal", str) == stamp(entry / "root") or None)
    )


def name_of(index: Index) -> str:
    return files.key(sorted(index.items()))


def adopt(folder: Path) -> Tree:
    """Move a temporary folder into the cache."""
    index = {name: file for name in sorted(walk(folder)) if (file := identify(folder / name))}
    if tree := find(name_of(index)):
        files.remove(folder)
        return tree
    entry, made = cache.claim("trees", name_of(index)), cache.temporary()
    folder.rename(made / "files")
    cache.publish(made, entry)
    return Tree(entry / "files", index)


def find(name: str | None) -> Tree | None:
    """Return a cached tree after checking its content. A damaged one is removed, to be fetched again."""
    if not name:
        return None
    entry = cache.claim("trees", name)

    def examine() -> Tree | None:
        index = scan(entry / "files")
        return Tree(entry / "files", index) if name_of(index) == name else None

    return cache.checked(entry, examine)


def recall(*subject: object) -> Tree | None:
    return find(cache.load(cache.note("tree", *subject), str))


def remember(tree: Tree, *subject: object) -> Tree:
    cache.store(cache.note("tree", *subject), tree.name)
    return tree


def put(source: Path, root: Path, name: str) -> None:
    """Copy one file or link to `root / name` in one step, never writing through a link.

    The copy gets the present time, so that a build tool sees it as new.
    """
    folder = root
    for part in name.split("/")[:-1]:
        folder /= part
        if folder.is_symlink() or folder.is_file():
            folder.unlink()
    folder.mkdir(parents=True, exist_ok=True)
    partial = folder / files.PARTIAL
    partial.unlink(missing_ok=True)
    shutil.copyfile(source, partial, follow_symlinks=False)
    if not source.is_symlink() and source.stat().st_mode & stat.S_IXUSR:
        mode = partial.stat().st_mode
        partial.chmod(mode | (mode & 0o444) >> 2)
    if (root / name).is_dir() and not (root / name).is_symlink():
        files.remove(root / name)
    partial.replace(root / name)


def drop(root: Path, name: str) -> None:
    """Remove one file, and the folders that this leaves empty."""
    path = root / name
    if path.parent.resolve() != (root.resolve() / name).parent:
        return  # below a link, so not this tree's file
    with suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError):
        path.unlink()
    with suppress(OSError):
        for parent in path.parents[: name.count("/")]:
            parent.rmdir()


def mirror(source: Path, wanted: Index, root: Path, present: Index) -> None:
    """Turn the `present` files of a folder into the `wanted` ones, touching only those that differ."""
    root.mkdir(parents=True, exist_ok=True)
    for name in present.keys() - wanted.keys():
        drop(root, name)
    for name, file in wanted.items():
        if present.get(name) != file:
            put(source / name, root, name)


def link(source: Path, places: Mapping[str, str], root: Path) -> None:
    """Hard-link files of the cache below `root`. `places` maps each name to its path there."""
    for name, place in places.items():
        path = root / place
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        os.link(source / name, path, follow_symlinks=False)


def copy_of(source: Path, names: Iterable[str]) -> Path:
    """A temporary folder with copies of some files."""
    folder = cache.temporary()
    for name in names:
        put(source / name, folder, name)
    return folder
