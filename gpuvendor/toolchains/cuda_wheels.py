"""Parts of CUDA that this machine lacks, from NVIDIA's wheels."""

from collections.abc import Sequence
from pathlib import Path

from gpuvendor.sources import archives, cuda_toolkit, wheels
from gpuvendor.system import cache, files, trees


def cached(names: Sequence[str], release: str) -> Path | None:
    tree = trees.recall("toolkit", names, release)
    return tree.root if tree else None


def fetch(names: Sequence[str], release: str) -> Path:
    """The wheels' files in one folder, laid out as a toolkit."""
    with files.locked(cache.lock_file(files.key(names, release)), "the CUDA wheels"):
        if root := cached(names, release):
            return root
        root = cache.temporary()
        for name in names:
            wheel = wheels.download(name, f"{release}.*")
            folder = archives.unpack(wheel, wheel.name, _place)
            wheel.unlink()
            for file in trees.walk(folder):
                (root / file).parent.mkdir(parents=True, exist_ok=True)
                (folder / file).replace(root / file)
        cuda_toolkit.add_links(root)
        return trees.remember(trees.adopt(root), "toolkit", names, release).root


def _place(member: str) -> str | None:
    return member.split("/", 2)[2] if member.startswith("nvidia/") and member.count("/") > 1 else None


def installed(distribution: str, file: str) -> Path | None:
    found = wheels.installed(distribution)
    paths = (Path(str(member.locate())) for member in (found and found.files) or () if member.name == file)
    return next(paths, None)
