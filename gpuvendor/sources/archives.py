"""Unpacking zip and tar archives from a source that is not trusted."""

import lzma
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path

from gpuvendor.errors import BadInput, EnvironmentFault
from gpuvendor.system import cache, files

SIZE_LIMIT = 32 << 30  # unpacked; the largest CUDA wheels hold about 2 GiB
COUNT_LIMIT = 1_000_000
DEPTH_LIMIT = 100
RATIO_LIMIT = 200  # source code packs about 10 to 1
_ANY_RATIO = 256 << 20


class _Budget:
    def __init__(self, archive: Path, what: str) -> None:
        self.what, self.count, self.size = what, 0, 0
        self.limit = min(SIZE_LIMIT, max(_ANY_RATIO, RATIO_LIMIT * archive.stat().st_size))

    def refuse(self, cause: str) -> BadInput:
        return BadInput(f"{self.what} {cause}", "Do not use this archive; tell its maker.")

    def admit(self, name: str, size: int) -> str | None:
        """The member's path, or None for one that is no part of the content."""
        self.count, self.size = self.count + 1, self.size + size
        parts = [part for part in name.split("/") if part not in ("", ".")]
        if self.size > self.limit:
            raise self.refuse(f"unpacks to more than the limit of {self.limit >> 20} MiB")
        if self.count > COUNT_LIMIT or len(parts) > DEPTH_LIMIT:
            raise self.refuse(f"is past the limit of {COUNT_LIMIT} files or {DEPTH_LIMIT} levels")
        if name.startswith("/") or ".." in parts:
            raise self.refuse(f"holds {name!r}, which leads outside its folder")
        return "/".join(parts) if files.is_contained("/".join(parts)) else None


def unpack(archive: Path, what: str, place: Callable[[str], str | None] = lambda name: name) -> Path:
    """A temporary folder with the archive's files. `place` renames a zip's members, or leaves them out."""
    folder, budget = cache.temporary(), _Budget(archive, what)
    try:
        if tarfile.is_tarfile(archive):
            _untar(archive, folder, budget)
        else:
            _unzip(archive, folder, budget, place)
    except (tarfile.FilterError, FileExistsError, NotADirectoryError, IsADirectoryError, KeyError) as error:
        raise budget.refuse(f"holds an entry that cannot be unpacked safely: {error}") from None
    except (tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error, lzma.LZMAError) as error:
        raise EnvironmentFault(
            f"{what} is not a whole zip or tar archive: {error}", "Check the address, then run it again."
        ) from None
    return folder


def _untar(archive: Path, folder: Path, budget: _Budget) -> None:
    with tarfile.open(archive) as tar:
        for member in tar:
            if budget.admit(member.name, member.size):
                tar.extract(member, folder, filter="data")


def _unzip(archive: Path, folder: Path, budget: _Budget, place: Callable[[str], str | None]) -> None:
    with zipfile.ZipFile(archive) as zipped:
        admitted = [(member, budget.admit(member.filename, member.file_size)) for member in zipped.infolist()]
        for member, name in admitted:
            if member.is_dir() or not name or not (placed := place(name)):
                continue
            path, mode = files.inside(folder, placed), member.external_attr >> 16
            path.parent.mkdir(parents=True, exist_ok=True)
            if stat.S_ISLNK(mode) and member.file_size < 4096:
                path.symlink_to(zipped.read(member).decode(errors="replace"))
                continue
            with zipped.open(member) as source, path.open("wb") as target:
                shutil.copyfileobj(source, target, 1 << 20)
            if mode & stat.S_IXUSR:
                path.chmod(0o755)


def without_top_folder(folder: Path) -> Path:
    entries = list(folder.iterdir())
    wrapped = len(entries) == 1 and entries[0].is_dir() and not entries[0].is_symlink()
    return entries[0] if wrapped else folder
