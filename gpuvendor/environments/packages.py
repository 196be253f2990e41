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


def members(name: str, packages: Mapping[str, Package]) -> list[str]:
    """A package with no code, such as cuda-nvcc, stands for those that it holds at one version too."""
    found = [name]
    if all(_METADATA.search(file) or selection.is_licence(file) for file in packages[name].files):
        for each in found:
            for other, wanted in packages[each].requires.items():
                exactly = other in packages and rf"=*\s*{re.escape(packages[other].version)}(\.?\*)?(\s.*)?"
                if exactly and other not in found and re.fullmatch(exactly, wanted):
                    found.append(other)
    return found


def files_of(name: str, packages: Mapping[str, Package]) -> list[str]:
    own = (file for each in members(name, packages) for file in packages[each].files)
    return [file for file in own if not _METADATA.search(file)]


def others(pinned: Sequence[str], packages: Mapping[str, Package]) -> dict[str, str]:
    return {name: package.version for name, package in packages.items() if name not in pinned}
