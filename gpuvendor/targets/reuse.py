"""How much of a slot's last build the next may keep. A stale output would have a trial test other code."""

import os
import posixpath
import re
from collections.abc import Collection
from enum import Enum
from pathlib import Path

from gpuvendor import toolchains
from gpuvendor.provenance import downloads
from gpuvendor.provenance.history import History
from gpuvendor.system import file_types, trees
from gpuvendor.targets.base import BuildRequest
from gpuvendor.targets.slots import BuildKey, Record

_HEADER = re.compile(rf"\.({file_types.HEADERS}|pxd)$")
_RECIPE = re.compile(
    r"(^|/)((GNU)?[Mm]akefile[^/]*|CMakeLists\.txt|CMake\w*Presets\.json|setup\.(py|cfg)|pyproject\.toml)$"
    r"|\.(mk|cmake|sh)$"
)


class Keep(Enum):
    NOTHING = "nothing"
    OBJECTS = "what Ninja tracks, but not what CMake configured"
    EVERYTHING = "everything"


def is_recipe(name: str) -> bool:
    return bool(_RECIPE.search(name))


def tracks_headers(request: BuildRequest, is_ninja: bool) -> bool:
    """A Makefile may forget a header. Clang lists only those that HIP's host code includes."""
    build = request.target.build
    is_trusted = toolchains.BACKENDS[request.cell.backend].reports_all_headers
    return build is not None and (is_ninja or build.incremental) and is_trusted


def is_portable(request: BuildRequest, is_ninja: bool) -> bool:
    """Whether outputs may outlast a pin."""
    pins = request.pins.values()
    if not tracks_headers(request, is_ninja) or any(map(downloads.is_downloaded, pins)):
        return False
    # A dependency with no path has another folder at each pin, and make overlooks a changed include path.
    return is_ninja or all(material.dependency.manifest.path for material in pins)


def keep(
    request: BuildRequest,
    is_ninja: bool,
    before: Record,
    key: BuildKey,
    present: trees.Index,
    wanted: trees.Index,
) -> Keep:
    build, is_same_pin = request.target.build, before.key.pins == key.pins
    if not build or before.key.setup != key.setup or before.has_edited_pin:
        return Keep.NOTHING
    if not is_same_pin and not (is_portable(request, is_ninja) and before.is_tracked):
        return Keep.NOTHING
    changed = trees.differences(present, wanted)
    if not tracks_headers(request, is_ninja) and any(map(_HEADER.search, changed)):
        return Keep.NOTHING
    if _may_answer_an_include(wanted.keys() - present.keys(), before):
        return Keep.NOTHING
    is_untracked_change = (
        before.state == "building"  # it was cut short, and may have left half a file
        or before.key.variables != key.variables
        or any(name not in wanted or is_recipe(name) for name in changed)
    )
    if is_ninja:
        return Keep.OBJECTS if is_untracked_change or not is_same_pin else Keep.EVERYTHING
    return Keep.NOTHING if is_untracked_change else Keep.EVERYTHING


def _may_answer_an_include(added: Collection[str], before: Record) -> bool:
    """Whether a new file may shadow a header of the last build, or be one that it asked for in vain.

    No build tool sees that, since the sources have not read the file.
    """
    if not added:
        return False
    names, history = {posixpath.basename(name) for name in added}, History.loads(before.history)
    if not names.isdisjoint(map(posixpath.basename, history.headers)):
        return True
    sources = filter(file_types.is_source, history.trace.read())
    for path in map(Path, (*history.headers, *sources)):
        text = path.read_bytes() if path.is_file() else b""
        if b"__has_include" in text and any(os.fsencode(name) in text for name in names):
            return True
    return False
