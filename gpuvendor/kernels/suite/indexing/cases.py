from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import cycle, product
from typing import Literal, get_args

from gpuvendor.kernels.suite.case import words
from gpuvendor.kernels.suite.draw import ELEMENT_EDGE, Draw, past
from gpuvendor.kernels.suite.indexing.case import Indexing, Operation, Pattern
from gpuvendor.kernels.suite.precision import FLOATS

KIND = Indexing
LAUNCHES, QUERIES = 350, 0

_INDICES: tuple[Literal["i64", "i32"], ...] = ("i64", "i32")
_indexing = partial(Indexing, deterministic=True)  # as the kernels promise


def draw(draw: Draw) -> Indexing:
    patterns: dict[Pattern, int] = {
        "uniform": 4,
        "permutation": 2,
        "zipf": 3,
        "runs": 3,
        "negative": 2,
        "outside": 1,
    }
    width = draw.size(1100) if draw.chance(0.6) else draw.randint(1, 4)
    return _indexing(
        operation=draw.choice(get_args(Operation)),
        dtype=draw.choice(FLOATS),
        index_dtype=draw.choice(_INDICES),
        pattern=draw.pick(patterns),
        rows=draw.size(200_000 // width),
        count=draw.size(200_000 // width),
        width=width,
        offset=draw.pick({0: 8, 1: 1, 2: 1}),
    )


def huge() -> Iterator[Indexing]:
    case = _indexing(dtype="bf16", rows=401, count=401, width=264, repeat=past(ELEMENT_EDGE, 401 * 264))
    return (replace(case, operation=operation) for operation in get_args(Operation))


def label(case: Indexing) -> str:
    kind = words(case.operation, case.dtype, case.index_dtype, case.pattern, case.offset and "offset")
    return f"indexing/{kind}/r{case.rows}n{case.count}d{case.width}"


def smoke() -> Iterator[Indexing]:
    shapes = [
        *(_indexing(rows=300, count=1000, width=width) for width in (1, 3, 6, 128, 1100)),
        _indexing(rows=5000, count=5000, width=64, pattern="permutation"),
        _indexing(rows=70000, count=30000, width=8, pattern="zipf"),
        _indexing(rows=257, count=999, width=32, pattern="negative"),
        _indexing(rows=100, count=500, width=16, pattern="outside"),
        _indexing(rows=100, count=500, width=16, offset=1),
        _indexing(rows=10, count=0, width=8),
    ]
    # Five formats against three operations, so that each operation meets each format.
    formats = cycle(list(zip(cycle(FLOATS), _INDICES * 2 + _INDICES[:1])))
    for shape, operation in product(shapes, get_args(Operation)):
        dtype, index_dtype = next(formats)
        yield replace(shape, operation=operation, dtype=dtype, index_dtype=index_dtype)

    # Runs around the width of a wave, and runs that cross one block or many.
    sums = _indexing(operation="accumulate", pattern="runs", rows=37, count=0, width=128)
    for run, dtype in zip((31, 32, 33, 63, 64, 65, 257), cycle(FLOATS)):
        yield replace(sums, dtype=dtype, count=sums.rows * run)
    yield replace(sums, dtype="bf16", rows=3, count=20000, width=64)
    yield replace(sums, rows=1, count=100000, width=1)
    yield replace(sums, dtype="fp16", pattern="zipf", rows=3000, count=20000, width=1)
    # Just too many rows for each way that needs no sort, and for a sort of two passes.
    yield replace(sums, dtype="bf16", rows=33, count=72000, width=8)
    yield replace(sums, dtype="fp16", pattern="zipf", rows=(1 << 18) + 1, count=140000, width=1)
    yield replace(sums, pattern="uniform", rows=(1 << 20) + 1, count=9000, width=1)
    # The most rows for each, with more tiles than a block has teams or warps for.
    yield replace(sums, dtype="fp16", pattern="uniform", rows=32, count=1000, width=300)
    yield replace(sums, pattern="zipf", rows=1 << 18, count=270000, width=1)


def perf() -> Iterator[Indexing]:
    small = _indexing(rows=1000, count=512, width=64)
    large = _indexing(dtype="bf16", rows=1 << 16, count=1 << 19, width=128)
    yield from (small, large)
    yield from (replace(case, operation="accumulate") for case in (small, large))
    yield replace(large, operation="accumulate", pattern="zipf")
    yield replace(large, operation="assign")
