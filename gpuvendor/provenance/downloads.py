"""Showing that a build which downloads a dependency got the pinned one."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from gpuvendor.system import trees
from gpuvendor.verdict.results import ProvenanceIssue
from gpuvendor.worktree.materials import Material

_LANDMARKS = 20


def is_downloaded(material: Material) -> bool:
    """Whether the project's own build fetches it, from a pin in another file."""
    manifest = material.dependency.manifest
    return not manifest.path and bool(manifest.also_pinned_in)


def issues(used: Mapping[str, Material], work: Path, outputs: Sequence[str]) -> Iterator[ProvenanceIssue]:
    """Each copy that the build made of such a dependency must have the pin's files."""
    for name, material in used.items():
        if not is_downloaded(material):
            continue
        wanted = _content(material)
        for copy in _copies(list(wanted), outputs):
            if differing := trees.differences(trees.scan(work / copy, wanted), wanted):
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
