"""Which of an environment's files stand for a pin."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gpuvendor.sources import selection

_METADATA = re.compile(r"\.dist-info/|^etc/conda/|(^|/)(?i:readme[^/]*)$")


class Package(NamedTuple):
    version: str
    files: Sequence[str]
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


def others(pinned: Sequence[str], packages: Mapping[str, Package]) -> dict[str, str]:
    return {name: package.version for name, package in packages.items() if name not in pinned}
