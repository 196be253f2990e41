"""What a check wanted of the working tree, and its trial did not have."""

import re
from pathlib import Path

from gpuvendor.provenance.labels import Labels, printable
from gpuvendor.system.tracing.trace import Trace

# Tools make these as they go, or do without.
_INCIDENTAL = re.compile(
    r"(^|/)(__pycache__|\.git|\.\w+_cache|\.coverage|\.hypothesis|\.?venv)(/|$)|\.egg-info"
)
_LFS_POINTER = b"version https://git-lfs"
_LFS_POINTER_SIZES = range(100, 200)


def ignored_files(trace: Trace, labels: Labels) -> tuple[str, ...]:
    """The files that a check looked for in vain, though the working tree has them."""
    side = labels.side
    if not side.original:
        return ()
    homes = {f"{side.copy}/", labels.copy}
    sought = trace.missing - trace.written()
    names = {path.removeprefix(home) for path in sought for home in homes if path.startswith(home)}
    absent = (
        name for name in sorted(names) if not (side.copy / name).exists() and not _INCIDENTAL.search(name)
    )
    return tuple(printable(name) for name in absent if Path(side.original, name).exists())


def lfs_pointers(trace: Trace, labels: Labels) -> tuple[str, ...]:
    """The files that a check read, which Git LFS has not fetched."""
    paths = (Path(path) for path in sorted(trace.read()) if path.startswith(labels.copy))
    small = (path for path in paths if path.is_file() and path.stat().st_size in _LFS_POINTER_SIZES)
    return tuple(labels.shown(str(path)) for path in small if path.read_bytes().startswith(_LFS_POINTER))
