"""What a trial leaves outside its own folder, where the other pin's trial may take it for its own.

The file is still there in later runs, which do not see it made. So it is noted in the cache, by its size
and time, with the trial that made it.
"""

import os
import re
import threading
import time
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from gpuvendor.environments.run import Left, RunEnvironment
from gpuvendor.provenance.steps import Input, stamp
from gpuvendor.system import cache, file_types
from gpuvendor.system.tracing import SHELLS, Process, Trace

# These find an entry by all that went into it, or hold nothing of a pin.
_TOOL_CACHES = re.compile(r"/(\.nv|comgr|fontconfig|matplotlib|pip|uv|\.?s?ccache|__pycache__)/")
_TOOL_VARIABLES = ("CUDA_CACHE_PATH", "CCACHE_DIR", "PIP_CACHE_DIR", "UV_CACHE_DIR", "MPLCONFIGDIR")
_CODE = (".bc", ".fatbin", ".hsaco", ".ll", ".mlir", ".ptx", ".py", ".spv")  # besides ELF files
_WRITE_FOR_OTHERS = (*SHELLS, "tee")
_RECENT_NS = time.time_ns() - 600 * 10**9  # a file server's clock may lag
_NOTED = 2000
_noting = threading.Lock()


def _written(each: Process) -> set[str]:
    """Without devices: here /dev/stdout would lead to another file."""
    return {os.path.realpath(path) for path in each.written if not re.match(r"/dev/(?!shm/)", path)}


def derived(trace: Trace, side: RunEnvironment) -> set[str]:
    """The files that were written by a program that had read a pin, or something made of one."""
    roots = tuple(os.path.realpath(pin.root) + "/" for pin in side.pins)
    made = {os.path.realpath(f"{side.folder}/{name}") for name in side.made}
    readers: dict[str, list[Process]] = {}
    helpers: dict[int, list[Process]] = {}  # by parent: those that write what its other children print
    for each in (each for each in trace.processes if not each.name.startswith("git")):
        for file in each.read:
            readers.setdefault(file.path, []).append(each)
        if each.parent and each.parent.name in _WRITE_FOR_OTHERS and each.name in _WRITE_FOR_OTHERS:
            helpers.setdefault(id(each.parent), [each.parent]).append(each)
    pending = [each for path in readers if path.startswith(roots) or path in made for each in readers[path]]
    found, seen = set[str](), set[int]()
    while pending:
        if id(each := pending.pop()) in seen:
            continue
        seen.add(id(each))
        found |= (written := _written(each))
        pending += [reader for path in written for reader in readers.pop(path, ())]
        if each.parent and each.parent.name in _WRITE_FOR_OTHERS:
            pending += helpers.pop(id(each.parent), [each.parent])
    return found


def _is_code(path: Path) -> bool:
    return path.suffix in _CODE or file_types.is_compiled(path)


def left_by(trace: Trace, side: RunEnvironment) -> set[Left]:
    """The code that a trial left outside its folder, and whatever else it made there of a pin."""
    home = os.path.realpath(side.folder) + "/"
    written = set[str]().union(*map(_written, trace.processes))
    outside = [
        path
        for path in written
        if path.isprintable() and not path.startswith(home) and os.access(path, os.R_OK)
    ]
    caches = filter(None, (cache.root(), *map(os.environ.get, _TOOL_VARIABLES)))
    tools = tuple(os.path.realpath(folder) + "/" for folder in caches)
    data = {path for path in outside if not path.startswith(tools) and not _TOOL_CACHES.search(path)}
    data &= derived(trace, side) if data and side.original else set()
    return {
        Left(path, now, side.maker, path in data, trace.is_connected)
        for path in outside
        if Path(path).is_file() and (now := stamp(path)) and now[0] and (path in data or _is_code(Path(path)))
    }


def noted(target: str, side: RunEnvironment, more: Iterable[Left] = ()) -> set[Left]:
    """All that this target's trials have left, with some more to remember."""
    note = cache.note("left", target, side.original)
    with _noting:
        known = cache.load(note, set[Left]) or set()
        if added := set(more) - known:
            present = (each for each in known | added if stamp(each.path))
            known = set(sorted(present, key=lambda each: each.stamp[1])[-_NOTED:])
            cache.store(note, known)
    return known | added


def borrowed(trace: Trace, side: RunEnvironment, left: Collection[Left]) -> list[Input]:
    """What a build read outside its folder that a trial may have left, even one that is still being built."""
    homes = tuple(os.path.realpath(folder) + "/" for folder in (side.folder, cache.root()))
    paths = {file.path for each in trace.processes if each.name != "ccache" for file in each.read}
    known = {each.path for each in left}
    stamps = ((path, stamp(path)) for path in paths if not path.startswith(homes))
    return [
        Input(os.fsencode(path), "", now)
        for path, now in stamps
        if now and (path in known or now[1] > _RECENT_NS)
    ]


def _refusal(path: str) -> str:
    return f"{path} is shared by both pins, so one may use what the other made; keep it in the project"


def in_build(read: Iterable[Input], side: RunEnvironment, left: Collection[Left]) -> Iterator[str]:
    """A tool or library that owes nothing to a pin may well be built once for all."""
    others = {(each.path, each.stamp) for each in left if each.is_derived and each.maker != side.maker}
    for path in sorted(path for path, _ in others & {(os.fsdecode(each.path), each.stamp) for each in read}):
        yield _refusal(path)


def in_check(trace: Trace, side: RunEnvironment, left: Collection[Left]) -> tuple[list[str], list[str]]:
    """What a check used that another trial made; and, as warnings, what may be only a tally or a download."""
    others = {each.path: each for each in left if each.maker != side.maker and each.stamp == stamp(each.path)}
    made, read, taken = set[str](), set[str](), set[str]()
    for each in trace.processes if others else ():
        made |= _written(each)
        read |= (found := others.keys() & {file.path for file in each.read if each.name != "ccache"})
        taken |= found - made
    taken |= read.intersection(map(os.path.realpath, trace.updated))
    data = {path for path in read if not _is_code(Path(path))}
    doubtful = {path for path in data if path in made or others[path].is_connected}
    return [*map(_refusal, sorted(taken - doubtful))], [*map(_refusal, sorted(doubtful))]
