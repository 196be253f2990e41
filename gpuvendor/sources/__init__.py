"""Where dependencies come from: list their versions, and fetch their files into the cache."""

import importlib
from typing import TYPE_CHECKING

from gpuvendor.config.project import Dependency, Project

if TYPE_CHECKING:
    from gpuvendor.sources.base import Upstream

_KINDS = {
    "git": "GitUpstream",
    "pypi": "PypiUpstream",
    "url": "UrlUpstream",
    "conda": "CondaUpstream",
    "image": "ImageUpstream",
}


def upstream(project: Project, dependency: Dependency) -> "Upstream":
    """The reader for a dependency's source. Only its own module is imported, as some are slow to load."""
    kind = dependency.manifest.source.kind
    reader: type[Upstream] = getattr(importlib.import_module(f"{__name__}.{kind}"), _KINDS[kind])
    return reader(project, dependency)
