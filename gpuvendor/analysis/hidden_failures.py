"""The steps that failed in a build that ended well, as under `make | tee`, or with an optional extension."""

import os
import re
from collections.abc import Container, Iterator
from itertools import pairwise
from pathlib import Path

from gpuvendor.system import file_types
from gpuvendor.system.tracing import SCHEDULERS, Process, Trace

_PROBING = re.compile(r"/CMakeFiles/|/meson-private\b")
_INPUT = re.compile(rf"\.({file_types.SOURCES}|o)$")
_EXPECTED = re.compile(r"\w*clean|-q|-n|--question|--dry-run|--version")


def found(trace: Trace, top: str, staged: Container[str]) -> Iterator[str]:
    """`staged` are the files that were put in `top`. What a configure script writes itself may well fail."""
    for each in trace.processes:
        if not each.is_new or each.code == 0 or not each.parent or _PROBING.search(each.folder):
            continue
        if each.name in SCHEDULERS:
            if not any(map(_EXPECTED.fullmatch, each.argv[1:])):
                yield f"{each.name} fails"
        elif {"-c", "-o"} & set(each.argv) and not each.name.endswith("sh"):
            yield from _of_compiler(each, top, staged)


def _of_compiler(each: Process, top: str, staged: Container[str]) -> Iterator[str]:
    words = [word for before, word in pairwise(each.argv) if before != "-o" and _INPUT.search(word)]
    inputs = [Path(each.folder, word).resolve() for word in words]
    if sources := [name for path in inputs if (name := os.path.relpath(path, top)) in staged]:
        yield f"{sources[0]} does not build"
    # A probe of a flag or a library has no input, or removes it.
    elif "-o" in each.argv[:-1] and any(map(Path.exists, inputs)) and each.parent and _is_step(each.parent):
        yield f"{each.argv[each.argv.index('-o') + 1].rpartition('/')[2]} does not build"


def _is_step(parent: Process) -> bool:
    """Whether its children are the build's own commands."""
    while parent.parent and (not parent.is_new or parent.argv[1:2] == ["-c"]):
        parent = parent.parent
    return parent.parent is None or parent.name in SCHEDULERS
