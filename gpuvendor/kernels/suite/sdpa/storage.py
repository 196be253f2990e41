"""How attention's tensors lie in memory: strided, ragged, paged, or scaled for fp8."""

import re
from functools import cache

import numpy as np

from gpuvendor.kernels.suite.case import require
from gpuvendor.kernels.suite.precision import Array

# What is stored is the value times this. Powers of two, so that scaling is exact; and neighbours among the
# frontend's arguments differ, so that one taken for another shows.
FP8_SCALES = {
    "q": 2,
    "k": 4,
    "v": 8,
    "out": 16,
    "dout": 32,
    "p": 64,
    "dp": 4,
    "dq": 2,
    "dk": 1,
    "dv": 0.5,
}


def fp8_factors(backward: bool) -> list[float]:
    """In the order of the frontend's arguments: to undo the inputs' scales, and to apply the results'."""
    read = ("q", "k", "v", "out", "dout", "p", "dp") if backward else ("q", "k", "v", "p")
    written = ("p", "dq", "dk", "dv", "dp") if backward else ("p", "out")
    return [1 / FP8_SCALES[name] for name in read] + [FP8_SCALES[name] for name in written]


@cache
def parse_layout(layout: str, axes: str) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The order of the axes, and the gap at the end of each."""
    parts = re.findall(r"([a-z])(\d{0,9})", layout)
    order = "".join(axis for axis, _ in parts)
    well_formed = "".join(map("".join, parts)) == layout and sorted(order) == sorted(axes)
    require(
        well_formed and order[3:] == axes[3:],
        f"`{layout}` is no layout such as {axes} or {axes[0]}sh8{axes[3:]}",
    )
    return tuple(map(axes.index, order)), tuple(int(dict(parts)[axis] or 0) for axis in axes)


def lengths_of(name: str) -> str:
    return "kv_lengths" if name in ("k", "v", "dk", "dv") else "q_lengths"


def ragged(values: Array, lengths: Array) -> Array:
    """With the real tokens of all sequences first, and the padding after them."""
    tokens = values.swapaxes(1, 2)
    is_padding = np.arange(tokens.shape[1]) >= lengths[:, None]
    moved: Array = tokens.reshape(is_padding.size, -1)[np.argsort(is_padding, axis=None, kind="stable")]
    return moved.reshape(tokens.shape).swapaxes(1, 2)


def paged(values: Array, table: Array, page: int) -> Array:
    """As (blocks, heads, page, head size), with each page in the block that the table gives it."""
    batch, heads, length, size = values.shape
    whole = np.pad(values, [(0, 0), (0, 0), (0, -length % page), (0, 0)])
    pages = whole.reshape(batch, heads, -1, page, size).swapaxes(1, 2).reshape(-1, heads, page, size)
    blocks: Array = pages[np.argsort(table, axis=None)]
    return blocks
