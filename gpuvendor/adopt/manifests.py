"""The text of a new manifest."""

import re
from collections.abc import Container
from itertools import count
from typing import Any

import msgspec
import yaml

from gpuvendor.config import project as projects
from gpuvendor.config.manifest import Manifest, Pin, Source
from gpuvendor.config.project import MANIFESTS, Dependency

NAME_LIMIT = 80


def free_name(preferred: str, taken: Container[str]) -> str:
    """A name that a manifest can have, and that none has yet. `taken` is in lower case."""
    base = re.sub(r"[^a-z0-9._+-]+", "-", preferred.lower()[:NAME_LIMIT]).strip("._+-") or "dependency"
    return next(name for n in count(1) if (name := base if n == 1 else f"{base}-{n}") not in taken)


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)  # a list's items stand below its key


def _text(fields: dict[str, Any]) -> str:
    stated = {
        key: value
        for key, value in msgspec.to_builtins(fields).items()
        if value or (key == "submodules" and value is not None)
    }
    return yaml.dump(stated, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1 << 30)


def text(dependency: Dependency) -> str:
    return _text(msgspec.structs.asdict(dependency.manifest))


def _file(name: str) -> str:
    return f"{MANIFESTS}/{name}.yaml"


def named(name: str, manifest: Manifest) -> Dependency:
    return Dependency(name, _file(name), manifest)


def draft(name: str, source: Source, **fields: Any) -> Dependency:
    """A dependency whose pin is not known yet, checked as its file would be."""
    pin = Pin(commit="0" * 40) if source.traits.has_commits else Pin(version="0")
    content = _text({"format": 1, "source": source, "pin": pin, **fields})
    return named(name, projects.parse_manifest(content, _file(name)))
