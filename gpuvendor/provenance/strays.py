"""What a trial took from outside itself, and what it lacked that the working tree has."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from gpuvendor.environments.run import RunEnvironment
from gpuvendor.provenance import use
from gpuvendor.system import trees
from gpuvendor.system.tracing import Trace

# Tools make these as they go, or do without.
_INCIDENTAL = re.compile(
    r"(^|/)(__pycache__|\.git|\.\w+_cache|\.coverage|\.hypothesis|\.?venv)(/|$)|\.egg-info"
)
_LFS_POINTER = b"version https://git-lfs"


def loaded(seen: Sequence[use.Reader], side: RunEnvironment) -> Iterator[str]:
    """The libraries that took the place of a pinned one, or of one that the build made."""
    paths = {file.path for reader in seen for file in reader.read}
    libraries = sorted(Path(path) for path in paths if re.search(r"\.so(\.\d+)*$", path))
    pinned = [(each, path) for each in side.pins for path in each.libraries()]
    owners = {path.name.partition(".")[0]: each.name for each, path in pinned}
    genuine = {os.path.realpath(each.root / path) for each, path in pinned}
    contents = {each.files[str(path)].sha256 for each, path in pinned}
    own = {library.name for library in libraries if library.is_relative_to(os.path.realpath(side.folder))}
    for library in libraries:
        stem = library.name.partition(".")[0]
        owner = owners.get(stem) or owners.get(stem.partition("_")[0])  # cuDNN comes in parts
        if owner and str(library) not in genuine and use.content(str(library)) not in contents:
            yield f"{library} was loaded, which is not the pinned {owner}"
        made = [f"{side.folder}/{name}" for name in side.made if Path(name).name == library.name]
        if made and library.name not in own and use.content(str(library)) not in map(use.content, made):
            yield f"{library} was loaded, which is not the one that the trial built"


def from_working_tree(seen: Sequence[use.Reader], side: RunEnvironment) -> Iterator[str]:
    """The first file that was read there and not in the scratch copy, as under an editable install."""
    top = side.original + "/"
    paths = {file.path for reader in seen for file in reader.read if side.original}
    for path in sorted(path for path in paths if path.startswith(top) and "/.git/" not in path):
        if not (copy := side.copy / path.removeprefix(top)).is_file():
            continue
        if path.endswith(".py"):
            remedy = "set PYTHONPATH in the command, or use `build: {wheel: DIR}`"
            yield f"Python imported {path}, not the trial's copy; {remedy}"
            return
        if trees.identify(Path(path)) != trees.identify(copy):
            yield f"{path} was read, not the trial's copy; name it by a path from the project's root"
            return


def escaped(trace: Trace, folder: str | Path) -> list[str]:
    """The programs, libraries and kernels that a trial left outside its own folder."""
    home = os.path.realpath(folder) + "/"
    written = {os.path.realpath(path) for each in trace.processes for path in each.written}
    return sorted(
        path for path in written if path.isprintable() and not path.startswith(home) and _is_code(Path(path))
    )


def _is_code(path: Path) -> bool:
    if path.is_relative_to("/dev") or not path.is_file() or not os.access(path, os.R_OK):
        return False
    with path.open("rb") as file:
        return path.suffix in (".ptx", ".py") or file.read(4) in (b"\x7fELF", b"!<ar")


def shared(trace: Trace, left: Collection[str]) -> Iterator[str]:
    """Code that some trial left outside its folder, and that a check used without having made it."""
    made: set[str] = set()
    for each in trace.processes if left else ():
        made |= set(map(os.path.realpath, each.written))
        for path in sorted(
            {file.path for file in each.read if each.name != "ccache"}.intersection(left) - made
        ):
            yield f"{path} is shared by both pins, so one may run the other's code; keep it in the project"


def lacking(trace: Trace, side: RunEnvironment) -> Iterator[str]:
    """What a check looked for in vain, though the working tree has it; and what Git LFS has not fetched."""
    if not side.original:
        return
    homes = tuple({f"{side.copy}/", f"{os.path.realpath(side.copy)}/"})
    written = {path for each in trace.processes for path in each.written}
    sought = (path for path in trace.missing - written if path.startswith(homes))
    for name in sorted(
        {path.removeprefix(home) for path in sought for home in homes if path.startswith(home)}
    ):
        is_there = Path(side.original, name).exists() and not (side.copy / name).exists()
        if is_there and not _INCIDENTAL.search(name):
            yield f"git ignores {name}, so no trial has it; name it under `include_ignored` in gpuvendor.yaml"
    for path in sorted({Path(file.path) for each in trace.processes for file in each.read}):
        is_small = str(path).startswith(homes) and path.is_file() and 100 < path.stat().st_size < 200
        if is_small and path.read_bytes().startswith(_LFS_POINTER):
            name = os.path.relpath(path, os.path.realpath(side.copy))
            yield f"{name} is a Git LFS pointer, not the file; run `git lfs pull`"
