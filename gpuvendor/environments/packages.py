"""The packages that an environment holds, and which of their files stand for a pin."""

import csv
import json
import posixpath
import re
from collections.abc import Mapping, Sequence
from importlib.metadata import PathDistribution
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name

from gpuvendor.sources import requirements, selection

# Every Python reads the .pth files when it starts, so they show no use of a package.
_METADATA = re.compile(
    r"\.dist-info/|site-packages/[^/]+\.pth$|^etc/conda/|^conda-meta/|(^|/)(?i:readme[^/]*)$"
)


class Package(NamedTuple):
    version: str
    files: Sequence[str]  # from the environment's folder
    requires: Mapping[str, str]  # by name, the versions that it asks for


def _is_only(wanted: str, version: str) -> bool:
    """Whether a requirement, as pip or conda writes it, allows just this version."""
    return bool(re.fullmatch(rf"=*\s*{re.escape(version)}(\.?\*)?(\s.*)?", wanted))


def members(name: str, packages: Mapping[str, Package]) -> list[str]:
    """The packages that a pin stands for. One with no code, such as cuda-nvcc, adds those that it pins."""
    found = [name]
    if all(_METADATA.search(file) or selection.is_licence(file) for file in packages[name].files):
        for member in found:  # which grows
            for other, wanted in packages[member].requires.items():
                if other in packages and other not in found and _is_only(wanted, packages[other].version):
                    found.append(other)
    return found


def files_of(name: str, packages: Mapping[str, Package]) -> list[str]:
    own = (file for member in members(name, packages) for file in packages[member].files)
    return [file for file in own if not _METADATA.search(file)]


def versions(packages: Mapping[str, Package]) -> dict[str, str]:
    return {name: package.version for name, package in packages.items()}


def of_conda(prefix: Path) -> dict[str, Package]:
    found = {}
    for path in sorted(prefix.glob("conda-meta/*.json")):
        record = json.loads(path.read_bytes())
        found[record["name"].lower()] = Package(
            version=record["version"],
            files=[
                f"conda-meta/{path.name}",
                *(file for file in record["files"] if "__pycache__" not in file),
            ],
            requires={spec.partition(" ")[0]: spec.partition(" ")[2] for spec in record.get("depends", ())},
        )
    return found


def site_packages(prefix: Path) -> Path | None:
    """conda also has lib/python3.1 as a link to lib/python3.11."""
    folders = sorted(prefix.glob("lib/python*/site-packages"))
    return next((folder for folder in folders if not folder.parent.is_symlink()), None)


def of_python(prefix: Path) -> dict[str, Package]:
    found: dict[str, Package] = {}
    if not (site := site_packages(prefix)):
        return found
    from_prefix = site.relative_to(prefix).as_posix()
    for path in sorted(site.glob("*.dist-info")):
        distribution = PathDistribution(path)
        metadata = distribution.metadata
        rows = csv.reader((distribution.read_text("RECORD") or "").splitlines())
        names = (posixpath.normpath(f"{from_prefix}/{row[0]}") for row in rows if row)
        needed = requirements.parsed(metadata.get_all("Requires-Dist") or ())
        found[canonicalize_name(metadata["Name"])] = Package(
            version=metadata["Version"],
            files=[name for name in names if "__pycache__" not in name and not name.startswith("../")],
            requires={canonicalize_name(other.name): str(other.specifier) for other in needed},
        )
    return found


def in_prefix(prefix: Path) -> dict[str, Package]:
    return of_python(prefix) | of_conda(prefix)
