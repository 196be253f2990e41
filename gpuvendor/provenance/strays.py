"""What a trial took from outside itself, and what it lacked that the working tree has."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from gpuvendor.environments.run import RunEnvironment
from gpuvendor.provenance import use
from gpuvendor.system import file_types, trees
from gpuvendor.system.tracing import Trace

# Tools make these as they go, or do without.
_INCIDENTAL = re.compile(
    r"(^|/)(__pycache__|\.git|\.\w+_cache|\.coverage|\.hypothesis|\.?venv)(/|$)|\.egg-info"
)
_SYSTEM = ("/bin/", "/usr/bin/")
_LFS_POINTER = b"version https://git-lfs"


def loaded(seen: Sequence[use.Reader], side: RunEnvironment) -> Iterator[str]:
    """The libraries that took the place of a pinned one."""
    paths = {file.path for reader in seen for file in reader.read}
    libraries = sorted(Path(path) for path in paths if file_types.SHARED_LIBRARY.search(path))
    pinned = [(each, path) for each in side.pins for path in each.libraries()]
    owners = {path.name.partition(".")[0]: each.name for each, path in pinned}
    genuine = {os.path.realpath(each.root / path) for each, path in pinned}
    contents = {each.files[str(path)].sha256 for each, path in pinned}
    for library in libraries:
        stem = library.name.partition(".")[0]
        owner = owners.get(stem) or owners.get(stem.partition("_")[0])  # cuDNN comes in parts
        if owner and str(library) not in genuine and use.content(str(library)) not in contents:
            yield f"{library} was loaded, which is not the pinned {owner}"


def _namesakes(paths: Iterable[str], side: RunEnvironment) -> Iterator[str]:
    """Those that took the place of something that the build made."""
    made: dict[str, list[str]] = {}
    for name in side.made:
        made.setdefault(name.rpartition("/")[2], []).append(f"{side.folder}/{name}")
    named = {path: name for path in paths if (name := path.rpartition("/")[2]) in made}
    own = {name for path, name in named.items() if path.startswith(os.path.realpath(side.folder) + "/")}
    for path, name in sorted(named.items()):
        if name not in own and use.content(path) not in map(use.content, made[name]):
            yield path


def linked(seen: Sequence[use.Reader], side: RunEnvironment) -> Iterator[str]:
    """The static libraries that a build linked in place of its own."""
    paths = {file.path for reader in seen if use.LINKER.search(reader.name) for file in reader.read}
    for path in _namesakes((path for path in paths if path.endswith(".a")), side):
        yield f"{path} was linked, which is not the one that the trial built"


def is_idle(seen: Sequence[use.Reader], side: RunEnvironment) -> bool:
    """Whether a check used none of what the build made, nor a copy of it."""
    names = {Path(name).name for name in side.made}
    paths = {file.path for reader in seen for file in reader.read}
    named = {path for path in paths if path.rpartition("/")[2] in names}
    return bool(names) and not named - set(_namesakes(named, side))


def ran(trace: Trace, side: RunEnvironment, *, is_idle: bool) -> Iterator[str]:
    """The programs and libraries that a check ran in place of those that the build made."""
    paths = {file.path for each in trace.processes for file in each.read}
    programs = {each.program for each in trace.processes if each.is_new}
    for path in _namesakes(paths, side):
        # An example may be named `sort` or `test`.
        if is_idle or not (path in programs and path.startswith(_SYSTEM)):
            verb = "run" if path in programs else "loaded"
            yield f"{path} was {verb}, which is not the one that the trial built"
    copy = os.path.realpath(side.copy) + "/"
    for path in sorted(programs) if is_idle and side.original else ():
        name = path.removeprefix(copy).removeprefix(f"{side.original}/")
        if name != path and Path(side.original, name).exists() and not _INCIDENTAL.search(name):
            yield f"{name} was run, which the trial did not build; run what the build makes"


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
