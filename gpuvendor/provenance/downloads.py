"""Showing that a build which downloads a dependency got the pinned one."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from gpuvendor.provenance import use
from gpuvendor.system import trees
from gpuvendor.system.tracing import Trace
from gpuvendor.verdict.results import ProvenanceIssue
from gpuvendor.worktree.materials import Material

_LANDMARKS = 20


def is_downloaded(material: Material) -> bool:
    """Whether the project's own build fetches it, from a pin in another file."""
    manifest = material.dependency.manifest
    return not manifest.path and not manifest.is_environment and bool(manifest.also_pinned_in)


def patched(used: Mapping[str, Material], work: Path, trace: Trace) -> Iterator[tuple[str, str]]:
    """The path in `work` and the digest of each later state of a downloaded file that began as the pin's.

    git is no witness but for `apply`: it also reads the files of a commit that a checkout is leaving.
    """
    pinned = [each.tree.files for each in used.values() if is_downloaded(each)]
    home, states = os.path.realpath(work) + "/", dict[str, list[str]]()
    for each in trace.processes if pinned else ():
        for file in each.read if each.name != "git" or "apply" in each.argv else ():
            if file.sha256 and file.path.startswith(home) and file.path.isprintable():
                states.setdefault(file.path.removeprefix(home), []).append(file.sha256)
    for path, (first, *later) in states.items():
        names = (path[at + 1 :] for at, letter in enumerate(path) if letter == "/")
        if any(name in files and files[name].sha256 == first for name in names for files in pinned):
            yield from ((path, state) for state in {*later, use.content(home + path)} - {first})


def issues(
    used: Mapping[str, Material], work: Path, outputs: Sequence[str], edited: Collection[str]
) -> Iterator[ProvenanceIssue]:
    """Each copy that the build made of such a dependency must have the pin's files, or have `edited` them."""
    for name, material in used.items():
        if not is_downloaded(material):
            continue
        wanted = _content(material)
        for copy in _copies(list(wanted), outputs):
            differing = trees.differences(trees.scan(work / copy, wanted), wanted)
            if differing := [file for file in differing if f"{copy}/{file}" not in edited]:
                telling = () if material.swapped else tuple(filter(str.isprintable, differing))
                yield ProvenanceIssue(name, f"the build's {copy} has other files than", telling)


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
