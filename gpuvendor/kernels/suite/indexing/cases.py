from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle, product
from typing import get_args

from gpuvendor.kernels.suite.indexing.case import Indexing, Operation
from gpuvendor.kernels.suite.precision import FLOATS, Dtype

_INDICES: tuple[Dtype, ...] = ("i64", "i32")


def smoke() -> Iterator[Indexing]:
    shapes = [
        *(Indexing(rows=300, count=1000, width=width) for width in (1, 3, 6, 128, 1100)),
        Indexing(rows=5000, count=5000, width=64, pattern="permutation"),
        Indexing(rows=70000, count=30000, width=8, pattern="zipf"),
        Indexing(rows=257, count=999, width=32, pattern="negative"),
        Indexing(rows=100, count=500, width=16, pattern="outside"),
        Indexing(rows=100, count=500, width=16, offset=1),
        Indexing(rows=10, count=0, width=8),
    ]
    # Five formats against three operations, so that each operation meets each format.
    formats = cycle(list(zip(cycle(FLOATS), _INDICES * 2 + _INDICES[:1])))
    for shape, operation in product(shapes, get_args(Operation)):
        dtype, index_dtype = next(formats)
        yield replace(shape, operation=operation, dtype=dtype, index_dtype=index_dtype)

    # Runs around the width of a wave, and runs that cross one block or many.
    sums = Indexing(operation="accumulate", pattern="runs", rows=37, count=0, width=128)
    for run, dtype in zip((31, 32, 33, 63, 64, 65, 257), cycle(FLOATS)):
        yield replace(sums, dtype=dtype, count=sums.rows * run)
    yield replace(sums, dtype="bf16", rows=3, count=20000, width=64)
    yield replace(sums, rows=1, count=100000, width=1)
    yield replace(sums, dtype="fp16", pattern="zipf", rows=3000, count=20000, width=1)


def perf() -> Iterator[Indexing]:
    small = Indexing(rows=1000, count=512, width=64)
    large = Indexing(dtype="bf16", rows=1 << 16, count=1 << 19, width=128)
    yield from (small, large)
    yield from (replace(case, operation="accumulate") for case in (small, large))
    yield replace(large, operation="accumulate", pattern="zipf")
    yield replace(large, operation="assign")
