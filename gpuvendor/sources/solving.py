"""Sets of wheels that fit together, as pip's resolver finds them, and each wheel unpacked in the cache."""

import hashlib
import json
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name

from gpuvendor.errors import EnvironmentFault
from gpuvendor.sources import archives, wheels
from gpuvendor.system import cache, console, files, process, trees


class Wheel(NamedTuple):
    name: str
    version: str
    sha256: str  # empty if the index gives none
    url: str


def identity(python: str) -> tuple[object, ...]:
    real = Path(python).resolve()
    return str(real), real.stat().st_size


def virtual_environment(python: str, folder: Path) -> Path:
    """Make an empty virtual environment, and return its site-packages. It sees a conda Python's packages."""
    shares = ["--system-site-packages"] if Path(python).is_relative_to(cache.root()) else []
    made = process.capture(
        [python, "-Im", "venv", "--without-pip", "--symlinks", *shares, folder], timeout=120
    )
    if made.code:
        cause = f"{python} cannot make a virtual environment: {console.one_line(made.err or made.out)}"
        raise EnvironmentFault(cause, "Install its venv module.")
    return next(folder.glob("lib/*/site-packages"))


def _chosen(python: Path, wanted: Sequence[str], *options: str) -> list[Wheel]:
    report = cache.temporary() / "report.json"
    wheels.resolve(python, wanted, (*options, f"--report={report}"))
    return [
        Wheel(
            name=canonicalize_name(item["metadata"]["name"]),
            version=item["metadata"]["version"],
            sha256=item["download_info"].get("archive_info", {}).get("hashes", {}).get("sha256", ""),
            url=console.redact(item["download_info"]["url"]),
        )
        for item in json.loads(report.read_bytes())["install"]
    ]


def solve(
    python: str, wanted: Sequence[str], options: Sequence[str], prefer: Sequence[Wheel] = ()
) -> list[Wheel]:
    """Find wheels that meet the requirements, keeping the preferred ones if possible. Raises Unsolvable."""
    console.note(f"Finding what {wanted[0]} requires")
    folder = cache.temporary()
    site, empty = virtual_environment(python, folder / "python"), folder / "python/bin/python"
    if prefer:
        # pip keeps what is installed where it can. With only their metadata there, none of their code runs.
        for wheel in prefer:
            tree = fetch(python, wheel, options)
            trees.link(tree.root, {name: name for name in tree.files if ".dist-info/" in name}, site)
        versions = {wheel.name: wheel.version for wheel in (*prefer, *_chosen(empty, wanted, *options))}
        (folder / "kept.txt").write_text(
            "".join(f"{name}=={version}\n" for name, version in versions.items())
        )
        options = (*options, f"--constraint={folder}/kept.txt")
    return sorted(_chosen(empty, wanted, "--ignore-installed", *options))


def unpacked(wheel: Path) -> trees.Tree:
    """Move all of a wheel's files into the cache, and remove the wheel."""
    if not zipfile.is_zipfile(wheel):
        raise EnvironmentFault(f"{wheel.name} is damaged", "Get it again; see `pip cache purge`.")
    with wheel.open("rb") as file:
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    if not (tree := trees.recall("whole wheel", sha256)):
        folder = archives.unpack(wheel, wheel.name)
        for script in folder.glob("*.data/scripts/*"):
            if not script.is_symlink():
                script.chmod(0o755)
        tree = trees.remember(trees.adopt(folder), "whole wheel", sha256)
    wheel.unlink()
    return tree


def fetch(python: str, wheel: Wheel, options: Sequence[str]) -> trees.Tree:
    subject = "whole wheel", wheel.sha256 or wheel.url
    with files.locked(cache.lock_file(files.key(*subject)), f"the wheel of {wheel.name}"):
        return trees.recall(*subject) or trees.remember(
            unpacked(wheels.download_for(python, wheel.name, wheel.version, tuple(options))), *subject
        )
