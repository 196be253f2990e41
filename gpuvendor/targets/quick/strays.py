"""What a recorded build made outside its folder, of a pin or of a placeholder.

A build that makes such a file only when it is missing would keep it for good, and take it for the real one.
"""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path

from gpuvendor.provenance import leftovers
from gpuvendor.system import cache
from gpuvendor.system.tracing.trace import Trace
from gpuvendor.targets.quick import recording


def remove(trace: Trace, work: Path, pins: Iterable[Path]) -> bool:
    """Remove those that the build created, and say whether there were any. No older file is touched."""
    own = tuple(f"{folder.resolve()}/" for folder in (work.parent, cache.root()))
    missing = {Path(path) for path in trace.missing}
    outside = {Path(path) for path in trace.written() if path.startswith("/") and not path.startswith(own)}
    names = {path.name for path in outside}
    missing |= {path.resolve() for path in missing if path.name in names}
    created = [
        path
        for path in outside
        if not missing.isdisjoint((path, *path.parents))
        and os.access(path, os.R_OK)
        and not leftovers.is_tools_own(str(path))
    ]
    derived = _derived(trace, work, pins) if created else set()
    strays = [path for path in created if str(path) in derived or recording.is_placeholder(str(path))]
    for path in strays:
        path.unlink(missing_ok=True)
        for folder in filter(missing.__contains__, path.parents):
            with contextlib.suppress(OSError):  # it holds something else
                folder.rmdir()
    return bool(strays)


def _derived(trace: Trace, work: Path, pins: Iterable[Path]) -> set[str]:
    """The files to which a path leads from a pin, or from a placeholder that the build ran."""
    roots = tuple(f"{root.resolve()}/" for root in pins)
    found = {path for path in trace.read() if path.startswith(roots)}
    programs = {process.program for process in trace.processes}
    found |= {
        path for path in programs if path.startswith(f"{work.resolve()}/") and recording.is_placeholder(path)
    }
    while True:
        readers = (process for process in trace.processes if not found.isdisjoint(process.reads))
        made = set[str]().union(*(process.results for process in readers))
        if made <= found:
            return found
        found |= made
