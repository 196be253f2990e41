"""The smoke cases: each sweeps a kind of fault, so that the next bug of that kind is found too."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle, product
from typing import get_args

from gpuvendor.kernels.suite.conv import Conv, Direction
from gpuvendor.kernels.suite.indexing import Indexing, Operation
from gpuvendor.kernels.suite.precision import Dtype
from gpuvendor.kernels.suite.sdpa import Sdpa

_HALVES: tuple[Dtype, ...] = ("bf16", "fp16")
_FLOATS: tuple[Dtype, ...] = (*_HALVES, "fp32")
_INDICES: tuple[Dtype, ...] = ("i64", "i32")
# Attention kernels tile by 64 or 128, and some take two tiles at a time.
_TILE_EDGES = (32, 63, 64, 65, 127, 128, 129, 191, 192, 193, 255, 256, 257)


def conv() -> Iterator[Conv]:
    plain = Conv(batch=2, channels=16, filters=32, size=(14, 15), window=(3, 3), padding=(1, 1))
    volume = Conv(batch=2, channels=8, filters=16, size=(5, 8, 9), window=(3, 3, 3), padding=(1, 1, 1))
    for direction, dtype, channels_last in product(get_args(Direction), _FLOATS, (True, False)):
        for shape in (plain, volume):
            yield replace(shape, direction=direction, dtype=dtype, channels_last=channels_last)

    shapes = [
        replace(plain, channels=3, filters=16, size=(33, 31), window=(7, 7), stride=(2, 2), padding=(3, 3)),
        replace(plain, window=(3, 2), stride=(2, 3), padding=(0, 2)),
        replace(plain, padding=(2, 3), dilation=(2, 3)),
        replace(plain, channels=32, groups=4),
        replace(plain, channels=32, groups=32),
        replace(plain, channels=5, filters=7),
        replace(plain, size=(1, 1)),
        replace(plain, offset=1),
        replace(plain, batch=16, size=(24, 24), deterministic=True),
        replace(volume, window=(2, 3, 1), stride=(2, 1, 2), padding=(1, 2, 0), dilation=(1, 2, 1), groups=2),
        # The three sides of the matrix product, each just under, on and just over the edge of a tile.
        Conv(batch=1, channels=56, filters=120, size=(1, 127), window=(1, 1)),
        Conv(batch=2, channels=64, filters=128, size=(8, 8), window=(1, 1)),
        Conv(batch=1, channels=72, filters=136, size=(3, 43), window=(1, 1)),
    ]
    # Five types against six variants, so that each variant meets each type.
    dtypes = cycle([*_FLOATS, *_HALVES])
    for shape, direction, channels_last in product(shapes, get_args(Direction), (True, False)):
        yield replace(shape, direction=direction, dtype=next(dtypes), channels_last=channels_last)

    # Large enough for the engines that real layers get.
    large = replace(plain, batch=16, channels=128, filters=128, size=(28, 28))
    for direction in get_args(Direction):
        yield replace(large, direction=direction)
        yield replace(plain, direction=direction, dtype="fp32", tf32=True)


def sdpa() -> Iterator[Sdpa]:
    for backward in (False, True):
        yield from (replace(case, backward=backward) for case in _attention())
    yield Sdpa(inference=True, queries=100, keys=100, causal=True)
    yield Sdpa(inference=True, queries=1, keys=300, heads=8, kv_heads=2, head_size=128, dtype="fp16")
    yield Sdpa(backward=True, queries=384, keys=384, deterministic=True)
    # pytorch#166211, which about one draw in three shows.
    yield Sdpa(backward=True, logits="x10", batch=20, head_size=32, queries=4, keys=4, draws=100)


def _attention() -> Iterator[Sdpa]:
    # With logits far below zero, a key that a partial tile lets in outweighs all the real ones.
    for length in _TILE_EDGES:
        yield Sdpa(logits="neg", queries=length, keys=length)
    yield Sdpa(logits="neg", dtype="fp16", head_size=128, queries=64, keys=64)
    for queries, keys in ((128, 64), (64, 128), (100, 192), (256, 320), (1, 129)):
        yield Sdpa(logits="neg", queries=queries, keys=keys)
    for length, dtype in zip((1, 17, 65, 128, 257), cycle(_HALVES)):
        yield Sdpa(dtype=dtype, queries=length, keys=length)
    for length, dtype in zip((64, 127, 129, 256), cycle(_HALVES)):
        yield Sdpa(dtype=dtype, causal=True, head_size=128, queries=length, keys=length)
    yield Sdpa(logits="neg", causal=True, queries=192, keys=64)
    yield Sdpa(logits="neg", padded=True, queries=192, keys=192)
    yield Sdpa(logits="pos", dtype="fp16", queries=65, keys=65)
    yield Sdpa(logits="x10", dtype="fp16", queries=128, keys=128)
    yield Sdpa(causal=True, queries=72, keys=200)
    yield Sdpa(dtype="fp16", queries=200, keys=72, scale=0.3)
    yield Sdpa(heads=8, kv_heads=2, causal=True, interleaved=True, queries=160, keys=160)
    yield Sdpa(dtype="fp16", kv_heads=1, queries=96, keys=130)
    yield Sdpa(bias="bias", queries=128, keys=192)
    yield Sdpa(dtype="fp16", bias="sharedbias", causal=True, queries=72, keys=72)
    yield Sdpa(dtype="fp16", batch=4, padded=True, causal=True, queries=130, keys=130)
    yield Sdpa(batch=1, heads=2, head_size=128, causal=True, queries=1100, keys=1100)
    yield Sdpa(head_size=40, queries=77, keys=77)
    yield Sdpa(head_size=128, value_size=64, queries=128, keys=128)


def indexing() -> Iterator[Indexing]:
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
    formats = cycle(list(zip(cycle(_FLOATS), _INDICES * 2 + _INDICES[:1])))
    for shape, operation in product(shapes, get_args(Operation)):
        dtype, index_dtype = next(formats)
        yield replace(shape, operation=operation, dtype=dtype, index_dtype=index_dtype)

    # Runs around the width of a wave, and runs that cross one block or many.
    sums = Indexing(operation="accumulate", pattern="runs", rows=37, count=0, width=128)
    for run, dtype in zip((31, 32, 33, 63, 64, 65, 257), cycle(_FLOATS)):
        yield replace(sums, dtype=dtype, count=sums.rows * run)
    yield replace(sums, dtype="bf16", rows=3, count=20000, width=64)
    yield replace(sums, rows=1, count=100000, width=1)
    yield replace(sums, dtype="fp16", pattern="zipf", rows=3000, count=20000, width=1)
