"""The timed cases. A bump can slow small shapes and leave large ones flat, so every operation has both."""

from collections.abc import Iterator
from dataclasses import replace
from typing import get_args

from gpuvendor.kernels.suite.conv import Conv, Direction
from gpuvendor.kernels.suite.indexing import Indexing
from gpuvendor.kernels.suite.sdpa import Sdpa


def conv() -> Iterator[Conv]:
    large = Conv(batch=40, channels=128, filters=128, size=(56, 56), window=(3, 3), padding=(1, 1))
    small = replace(large, batch=2, channels=64, filters=64, size=(14, 14))
    for direction in get_args(Direction):
        yield replace(large, direction=direction)
        yield replace(small, direction=direction, dtype="bf16")
    yield Conv(dtype="bf16", batch=4, channels=32, filters=64, size=(16, 28, 28), window=(3, 3, 3))


def sdpa() -> Iterator[Sdpa]:
    for backward in (False, True):
        yield Sdpa(backward=backward, batch=4, heads=8, queries=128, keys=128)
        yield Sdpa(backward=backward, batch=2, heads=20, head_size=128, queries=2048, keys=2048, causal=True)
    yield Sdpa(
        inference=True, dtype="fp16", batch=8, heads=32, kv_heads=8, head_size=128, queries=1, keys=2048
    )


def indexing() -> Iterator[Indexing]:
    small = Indexing(rows=1000, count=512, width=64)
    large = Indexing(dtype="bf16", rows=1 << 16, count=1 << 19, width=128)
    yield from (small, large)
    yield from (replace(case, operation="accumulate") for case in (small, large))
    yield replace(large, operation="accumulate", pattern="zipf")
    yield replace(large, operation="assign")
