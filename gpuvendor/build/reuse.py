"""How much of a slot's last build the next may keep. A stale output would have a trial test other code."""

import re
from enum import Enum

from gpuvendor.build import proof
from gpuvendor.build.base import Order
from gpuvendor.build.slots import Record, Wish
from gpuvendor.system import trees

_HEADER = re.compile(r"\.(h|hh|hpp|hxx|cuh|inc|inl|ipp|tcc|pxd)$")
_RECIPE = re.compile(
    r"(^|/)((GNU)?[Mm]akefile[^/]*|CMakeLists\.txt|CMake\w*Presets\.json|setup\.(py|cfg)|pyproject\.toml)$"
    r"|\.(mk|cmake|sh)$"
)


class Keep(Enum):
    NOTHING = "nothing"
    OBJECTS = "what Ninja tracks, but not what CMake configured"
    EVERYTHING = "everything"


def tracks_headers(order: Order) -> bool:
    """A Makefile may forget a header. Clang lists only those that HIP's host code includes."""
    build = order.target.build
    return build is not None and bool(build.cmake or build.incremental) and order.cell.backend != "rocm"


def is_portable(order: Order) -> bool:
    """Whether outputs may outlast a pin."""
    build, used = order.target.build, order.used.values()
    if not build or not tracks_headers(order) or any(map(proof.is_downloaded, used)):
        return False
    # A dependency with no path has another folder at each pin, and make overlooks a changed include path.
    return bool(build.cmake) or all(each.dependency.manifest.path for each in used)


def keep(order: Order, before: Record, wish: Wish, present: trees.Index, wanted: trees.Index) -> Keep:
    build, is_same_pin = order.target.build, before.wish.pins == wish.pins
    if not build or before.wish.setup != wish.setup or before.doubts:
        return Keep.NOTHING
    if not is_same_pin and not (is_portable(order) and before.is_tracked):
        return Keep.NOTHING
    changed = trees.differences(present, wanted)
    if not tracks_headers(order) and any(map(_HEADER.search, changed)):
        return Keep.NOTHING
    is_untracked_change = (
        before.state == "building"  # it was cut short, and may have left half a file
        or before.wish.variables != wish.variables
        or any(name not in wanted or _RECIPE.search(name) for name in changed)
    )
    if build.cmake:
        return Keep.OBJECTS if is_untracked_change or not is_same_pin else Keep.EVERYTHING
    return Keep.NOTHING if is_untracked_change else Keep.EVERYTHING
