"""The name by which each header was included, such as `cub/cub.cuh`.

A trace has only whole paths, in which `linux/version.h` and a pin's `version.h` look alike. The `#include`
lines of the files that the same process read tell them apart.
"""

import os
import posixpath
import re
from collections.abc import Callable, Collection, Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from gpuvendor.system import file_types
from gpuvendor.system.tracing.trace import Process, Trace

HEAD_BYTES = 1 << 20  # of a file; a larger one is data
_DIRECTIVE = re.compile(rb'#[ \t]*include(?:_next)?[ \t]*([<"])([^>"\n]{1,300})[>"]')

Names = dict[str, tuple[str, bool]]  # by path: the name, and whether only outside headers include it


class _Include(NamedTuple):
    includer: str
    path: str
    spelled: str
    is_beside: bool  # found from the includer's own folder, and not by a search


def _is_c_text(path: str) -> bool:
    """The C++ library's headers have no suffix."""
    return file_types.is_header(path) or file_types.is_source(path) or "." not in posixpath.basename(path)


def _directives(path: str) -> list[tuple[bool, str]]:
    """Each name that a file includes, after whether it is in quotes."""
    try:
        with Path(path).open("rb") as file:
            found = _DIRECTIVE.findall(file.read(HEAD_BYTES))
    except OSError:
        return []  # a temporary source
    return [(sign == b'"', os.fsdecode(spelled)) for sign, spelled in found]


def _forced(process: Process) -> list[_Include]:
    """The headers that a command line includes, as nvcc does with cuda_runtime.h."""
    spellings = [word for option, word in pairwise(process.argv) if option == "-include"]
    fitting = ((path, name) for name in spellings for path in process.reads if path.endswith(f"/{name}"))
    return [_Include("", path, spelled, is_beside=False) for path, spelled in fitting]


def _includes(readers: dict[str, set[int]]) -> Iterator[_Include]:
    by_last_name: dict[str, list[str]] = {}
    for path in readers:
        by_last_name.setdefault(posixpath.basename(path), []).append(path)
    for includer, processes in readers.items():
        for is_quoted, spelled in _directives(includer):
            beside = posixpath.normpath(posixpath.join(posixpath.dirname(includer), spelled))
            if is_quoted and beside in readers:
                yield _Include(includer, beside, spelled, is_beside=True)
                continue
            spelled = posixpath.normpath(spelled).rpartition("../")[2]
            for path in by_last_name.get(posixpath.basename(spelled), ()):
                if path.endswith(f"/{spelled}") and not processes.isdisjoint(readers[path]):
                    yield _Include(includer, path, spelled, is_beside=False)


def _spellings(includes: list[_Include], home: Callable[[str], str]) -> dict[str, str]:
    """The longest name that fits each header. One found beside its includer takes the includer's folder."""
    names: dict[str, str] = {}
    beside: dict[str, list[_Include]] = {}

    def offer(path: str, name: str) -> bool:
        is_better = path.endswith(f"/{name}") and len(name) > len(names.get(path, ""))
        if is_better:
            names[path] = name
        return is_better

    for include in includes:
        if not include.is_beside:
            offer(include.path, include.spelled)
        elif home(include.includer) != home(include.path):  # as in "../third_party/lib/lib.h"
            offer(include.path, posixpath.basename(include.path))
        else:
            beside.setdefault(include.includer, []).append(include)
    pending = list(names)
    while pending:
        includer = pending.pop()
        for include in beside.get(includer, ()):
            name = posixpath.normpath(posixpath.join(posixpath.dirname(names[includer]), include.spelled))
            if offer(include.path, name):
                pending.append(include.path)
    return names


def names(trace: Trace, wanted: Collection[str], home: Callable[[str], str]) -> Names:
    """The names of the headers whose last names are `wanted`.

    `home` gives the folder of the pin or the project that holds a path, and nothing for an outside file.
    """
    programs = {process.program for process in trace.processes}
    texts = {path for path in trace.read() - programs if _is_c_text(path)}
    namesakes = {path for path in texts if posixpath.basename(path) in wanted}
    readers: dict[str, set[int]] = {}
    includes: list[_Include] = []
    for number, process in enumerate(trace.processes):
        if not namesakes.isdisjoint(process.reads):
            includes += _forced(process)
            for path in process.reads & texts:
                readers.setdefault(path, set()).add(number)
    includes += _includes(readers)
    included = {include.path for include in includes}

    def asks_for_itself(includer: str) -> bool:
        """A file that nothing includes is a source, or the header that a JIT was asked for."""
        return includer not in included or bool(home(includer))

    asked_for = {include.path for include in includes if asks_for_itself(include.includer)}
    spellings = _spellings(includes, home)
    return {path: (spellings[path], path not in asked_for) for path in namesakes if path in spellings}
