"""Where a build that downloads a dependency has put it."""

from collections.abc import Mapping, Sequence

from gpuvendor.system import trees
from gpuvendor.worktree.materials import Material

_LANDMARKS = 20


def is_downloaded(material: Material) -> bool:
    """Whether the project's own build fetches it, from a pin in another file."""
    manifest = material.dependency.manifest
    return not manifest.path and not manifest.is_environment and bool(manifest.also_pinned_in)


def folders(pins: Mapping[str, Material], outputs: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """For each downloaded pin, the folders among a build's outputs that hold most of its files' names."""
    downloaded = {name: material for name, material in pins.items() if is_downloaded(material)}
    return {
        name: _holding(list(content(material.tree.files)), outputs) for name, material in downloaded.items()
    }


def content(files: trees.Index) -> trees.Index:
    """The files that a download must have. An installed wheel keeps its licences elsewhere."""
    return {name: file for name, file in files.items() if not name.startswith("licenses/")}


def _holding(names: list[str], outputs: Sequence[str]) -> tuple[str, ...]:
    landmarks = tuple(f"/{name}" for name in names[:: len(names) // _LANDMARKS + 1])
    hits = (output for output in outputs if output.endswith(landmarks))
    roots = {hit.removesuffix(landmark) for hit in hits for landmark in landmarks if hit.endswith(landmark)}
    present = set(outputs)
    counts = {root: sum(f"{root}/{name}" in present for name in names) for root in sorted(roots)}
    return tuple(root for root, count in counts.items() if 2 * count > len(names))
