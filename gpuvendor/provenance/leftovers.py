"""What a trial makes of a pin outside its own folder, where the other pin's trial may take it for its own.

The file is still there in later runs, which do not see it made. So it is noted in the cache, by its size
and time, with the trial that made it.
"""

import os
import re
import threading
import time
from collections.abc import Collection, Iterable
from pathlib import Path

from gpuvendor.environments.run import Left, RunEnvironment
from gpuvendor.system import cache, file_types
from gpuvendor.system.tracing.trace import Trace
from gpuvendor.verdict.graph import Leftover

# These caches find an entry by all that went into it, or hold nothing of a pin.
_TOOL_CACHES = re.compile(r"/(\.nv|comgr|fontconfig|matplotlib|pip|uv|\.?s?ccache|ccache-tmp|__pycache__)/")
_TOOL_VARIABLES = ("CUDA_CACHE_PATH", "CCACHE_DIR", "PIP_CACHE_DIR", "UV_CACHE_DIR", "MPLCONFIGDIR")
_RECENT_NS = time.time_ns() - 600 * 10**9  # a file server's clock may lag
_MOST_NOTED = 2000
_noting = threading.Lock()

Stamp = tuple[int, int]


def stamp(path: str) -> Stamp | None:
    """A file's size and time; None if it is gone."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


def is_tools_own(path: str) -> bool:
    folders = (os.environ.get(name) for name in _TOOL_VARIABLES)
    return bool(_TOOL_CACHES.search(path)) or path.startswith(
        tuple(f"{folder}/" for folder in folders if folder)
    )


def may_be_left(path: str) -> bool:
    """Whether a file is new enough to be the work of a trial of this run."""
    now = stamp(path)
    return now is not None and now[1] > _RECENT_NS and not is_tools_own(path)


def left_by(trace: Trace, side: RunEnvironment, derived: Collection[str]) -> set[Left]:
    """The files that a trace wrote outside the trial's folder. `derived` are the paths made from a pin."""
    own = tuple(os.path.realpath(folder) + "/" for folder in (side.folder, cache.root()))
    shared = tuple(os.path.realpath(folder) + "/" for folder in side.place.folders)  # if both sides have one
    downloaded = {path for process in trace.processes if process.is_connected for path in process.results}
    found = set()
    for path in trace.written().intersection(derived):
        now = stamp(path)
        is_own = path.startswith(own) and not path.startswith(shared)
        if now and now[0] and os.access(path, os.R_OK) and not (is_own or is_tools_own(path)):
            is_code = path.endswith(".py") or file_types.is_object(path) or file_types.is_compiled(Path(path))
            facts = Leftover(
                is_code, is_download=path in downloaded, is_database=path in trace.updated_in_place
            )
            found.add(Left(path, now, side.maker, facts))
    return found


def noted(target: str, side: RunEnvironment, more: Iterable[Left] = ()) -> set[Left]:
    """All that this target's trials have left, with some more to remember."""
    note = cache.note("leftovers", target, side.original)
    with _noting:
        known = cache.load(note, set[Left]) or set()
        if added := set(more) - known:
            present = (left for left in known | added if stamp(left.path))
            known = set(sorted(present, key=lambda left: left.stamp[1])[-_MOST_NOTED:])
            cache.store(note, known)
    return known | added


def of_others(trace: Trace, side: RunEnvironment, known: Iterable[Left]) -> dict[str, Leftover]:
    """The files that a trace read as another pin's trial had left them, even if it then wrote them again."""
    written = trace.written()
    return {
        left.path: left.facts
        for left in known
        if left.maker != side.maker
        and left.path in trace.found
        and (left.path in written or stamp(left.path) == left.stamp)
    }
