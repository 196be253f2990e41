"""Finding out whether a check ran its own trial's code, from what it was made to write down."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from gpuvendor.environments.run import RunEnvironment
from gpuvendor.provenance import rewrites
from gpuvendor.system import trees


def issues(side: RunEnvironment, traces: Path) -> list[str]:
    text = "".join(os.fsdecode(trace.read_bytes()) for trace in traces.glob("loaded.*"))
    libraries = sorted({Path(side.cwd, name) for name in re.findall(r"calling init: (.+)", text)})
    edited = (f"{each.cause} {each.name}" for each in rewrites.edited(side.pins))
    return [*edited, *_not_pinned(side, libraries), *_not_made(side, libraries), *_not_copied(side, traces)]


def _content(library: Path) -> str | None:
    file = trees.identify(library.resolve())
    return file.sha256 if file else None


def _not_pinned(side: RunEnvironment, libraries: list[Path]) -> Iterator[str]:
    """Those that have the name of a pinned library, or of a part of one, and other bytes."""
    pinned = [(each, path) for each in side.pins for path in each.libraries()]
    owners = {path.name.partition(".")[0]: each.name for each, path in pinned}
    genuine = {str(each.root / path) for each, path in pinned}
    contents = {each.files[str(path)].sha256 for each, path in pinned}
    for library in libraries:
        stem = library.name.partition(".")[0]
        owner = owners.get(stem) or owners.get(stem.partition("_")[0])
        if owner and str(library.resolve()) not in genuine and _content(library) not in contents:
            yield f"{library} was loaded, which is not the pinned {owner}"


def _not_made(side: RunEnvironment, libraries: list[Path]) -> Iterator[str]:
    """Those that took the place of one that the build made, as an installed copy of the project may."""
    own = {library.name for library in libraries if library.resolve().is_relative_to(side.folder)}
    for library in libraries:
        namesakes = [Path(side.folder, name) for name in side.made if Path(name).name == library.name]
        if namesakes and library.name not in own and _content(library) not in map(_content, namesakes):
            yield f"{library} was loaded, which is not the one that the trial built"


def _not_copied(side: RunEnvironment, traces: Path) -> Iterator[str]:
    """The first module that came from the working tree, where an editable install leads."""
    imported = traces / "bytecode" / side.original.lstrip("/")
    for bytecode in sorted(imported.rglob("*.pyc")) if side.original else ():
        source = bytecode.relative_to(imported).with_name(bytecode.name.partition(".")[0] + ".py")
        if (side.copy / source).exists():
            yield (
                f"Python imported {Path(side.original, source)}, not the trial's copy; "
                "set PYTHONPATH in the command, or use `build: {wheel: DIR}`"
            )
            return
