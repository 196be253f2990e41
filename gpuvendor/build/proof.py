"""Showing that a build used the pins that it was given."""

import json
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from gpuvendor.build.base import Doubt
from gpuvendor.checks.side import Watched
from gpuvendor.system import process, trees
from gpuvendor.worktree.materials import Material

_LANDMARKS = 20
_LIST_INSTALLS = """
import importlib.metadata as m, json
print(json.dumps([(each.metadata["Name"], each.read_text("direct_url.json")) for each in m.distributions()]))
"""

Stamps = dict[tuple[str, str], int]


def is_downloaded(material: Material) -> bool:
    """Whether the project's own build fetches it, from a pin in another file."""
    manifest = material.dependency.manifest
    return not manifest.path and bool(manifest.also_pinned_in)


def stamps(watched: Sequence[Watched]) -> Stamps:
    """When each file was last written. No program can set this time back."""
    paths = ((each.name, name, f"{each.root}/{name}") for each in watched for name in each.files)
    return {(owner, name): os.lstat(path).st_ctime_ns for owner, name, path in paths if os.path.lexists(path)}


def rewritten(before: Stamps, after: Stamps) -> Iterator[Doubt]:
    """Files that have the right content now, but may have had the other pin's while the build ran."""
    touched: dict[str, list[str]] = {}
    for (owner, name), stamp in before.items():
        if after.get((owner, name)) != stamp and name.isprintable():
            touched.setdefault(owner, []).append(name)
    for owner, names in touched.items():
        yield Doubt(owner, "the build rewrote files of", tuple(names))


def shared_installs(work: Path) -> Iterator[Doubt]:
    """After `pip install .` in the user's own environment, both trials would run what was built last."""
    if not (python := shutil.which("python") or shutil.which("python3")):
        return
    listing = process.capture([python, "-c", _LIST_INSTALLS], cwd=work, timeout=60)
    for name, source in () if listing.code else json.loads(listing.out):
        if f"/{work.parent.name}/{work.name}/" in (source or ""):
            shared = f"the build installed {name} for {python}, which both pins share"
            yield Doubt("", f"{shared}; use `build: {{wheel: DIR}}`")


def downloads(used: Mapping[str, Material], work: Path, outputs: Sequence[str]) -> Iterator[Doubt]:
    """Each copy that the build made of such a dependency must have the pin's files, and there must be one."""
    for name, material in used.items():
        if not is_downloaded(material):
            continue
        wanted = _content(material)
        copies = _copies(list(wanted), outputs)
        if not copies and not (material.swapped and _is_in_build_rules(material, work, outputs)):
            yield Doubt(name, "nothing shows that the build downloaded and used", unused=True)
        for copy in copies:
            if differing := trees.differences(trees.scan(work / copy, wanted), wanted):
                telling = () if material.swapped else tuple(filter(str.isprintable, differing))
                yield Doubt(name, f"the build's {copy} has other files than", telling)


def _is_in_build_rules(material: Material, work: Path, outputs: Sequence[str]) -> bool:
    rules = (work / name for name in outputs if name.endswith("/build.ninja"))
    return any(material.tree.name.encode() in path.read_bytes() for path in rules)


def download_roots(used: Mapping[str, Material], work: Path, outputs: Sequence[str]) -> dict[str, Path]:
    downloaded = {name: material for name, material in used.items() if is_downloaded(material)}
    return {
        name: work / copy
        for name, each in downloaded.items()
        for copy in _copies(list(_content(each)), outputs)[:1]
    }


def _content(material: Material) -> trees.Index:
    """An installed wheel keeps its licences elsewhere."""
    return {name: file for name, file in material.tree.files.items() if not name.startswith("licenses/")}


def _copies(names: list[str], outputs: Sequence[str]) -> list[str]:
    """The folders that hold most of these names."""
    landmarks, present = tuple(f"/{name}" for name in names[:: len(names) // _LANDMARKS + 1]), set(outputs)
    hits = (output for output in outputs if output.endswith(landmarks))
    roots = {hit.removesuffix(landmark) for hit in hits for landmark in landmarks if hit.endswith(landmark)}
    return sorted(
        root for root in roots if 2 * sum(f"{root}/{name}" in present for name in names) > len(names)
    )
