from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle, product
from typing import get_args

from gpuvendor.kernels.suite.conv.case import Conv, Direction
from gpuvendor.kernels.suite.precision import FLOATS, HALVES


def smoke() -> Iterator[Conv]:
    plain = Conv(batch=2, channels=16, filters=32, size=(14, 15), window=(3, 3), padding=(1, 1))
    volume = Conv(batch=2, channels=8, filters=16, size=(5, 8, 9), window=(3, 3, 3), padding=(1, 1, 1))
    for direction, dtype, channels_last in product(get_args(Direction), FLOATS, (True, False)):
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
    dtypes = cycle([*FLOATS, *HALVES])
    for shape, direction, channels_last in product(shapes, get_args(Direction), (True, False)):
        yield replace(shape, direction=direction, dtype=next(dtypes), channels_last=channels_last)

    # Large enough for the engines that real layers get.
    large = replace(plain, batch=16, channels=128, filters=128, size=(28, 28))
    for direction in get_args(Direction):
        yield replace(large, direction=direction)
        yield replace(plain, direction=direction, dtype="fp32", tf32=True)


def perf() -> Iterator[Conv]:
    large = Conv(batch=40, channels=128, filters=128, size=(56, 56), window=(3, 3), padding=(1, 1))
    small = replace(large, batch=2, channels=64, filters=64, size=(14, 14))
    for direction in get_args(Direction):
        yield replace(large, direction=direction)
        yield replace(small, direction=direction, dtype="bf16")
    yield Conv(dtype="bf16", batch=4, channels=32, filters=64, size=(16, 28, 28), window=(3, 3, 3))
