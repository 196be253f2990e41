"""The text of a new manifest."""

import re
from collections.abc import Container, Iterator
from itertools import count
from typing import Any

import msgspec

from gpuvendor.config import project as projects
from gpuvendor.config.edit import scalar
from gpuvendor.config.manifest import Manifest, Pin, Source
from gpuvendor.config.project import MANIFESTS, Dependency

NAME_LIMIT = 80


def free_name(wish: str, taken: Container[str]) -> str:
    """A name that a manifest can have, and that none has yet. `taken` is in lower case."""
    base = re.sub(r"[^a-z0-9._+-]+", "-", wish.lower()[:NAME_LIMIT]).strip("._+-") or "dependency"
    return next(name for n in count(1) if (name := base if n == 1 else f"{base}-{n}") not in taken)


def _lines(fields: dict[str, Any]) -> Iterator[str]:
    for key, value in fields.items():
        if not value:
            continue
        if isinstance(value, dict):
            yield f"{key}:"
            yield from (f"  {line}" for line in _lines(value))
        elif isinstance(value, str):
            yield f"{key}: {scalar(value)}"
        elif isinstance(value[0], str):
            yield f"{key}: [{', '.join(map(scalar, value))}]"
        else:
            yield f"{key}:"
            for entry in value:
                yield from (("    " if n else "  - ") + line for n, line in enumerate(_lines(entry)))


def _text(fields: dict[str, Any]) -> str:
    return "".join(f"{line}\n" for line in _lines(msgspec.to_builtins(fields | {"format": "1"})))


def text(dependency: Dependency) -> str:
    return _text(msgspec.to_builtins(dependency.manifest))


def _file(name: str) -> str:
    return f"{MANIFESTS}/{name}.yaml"


def named(name: str, manifest: Manifest) -> Dependency:
    return Dependency(name, _file(name), manifest)


def draft(name: str, source: Source, **fields: Any) -> Dependency:
    """A dependency whose pin is not known yet, checked as its file would be."""
    pin = Pin(commit="0" * 40) if source.git else Pin(version="0")
    content = _text({"format": "1", "source": source, "pin": pin, **fields})
    return named(name, projects.parse_manifest(content, _file(name)))
