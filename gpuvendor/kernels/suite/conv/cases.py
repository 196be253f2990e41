from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle, product
from typing import Literal, get_args

from gpuvendor.kernels.suite.case import words
from gpuvendor.kernels.suite.conv.case import Conv, Operation
from gpuvendor.kernels.suite.draw import ELEMENT_EDGE, Draw, past
from gpuvendor.kernels.suite.precision import FLOATS, HALVES

KIND = Conv
LAUNCHES, QUERIES = 300, 3000

_LAYOUTS: tuple[Literal["channels_last", "channels_first"], ...] = ("channels_last", "channels_first")


def draw(draw: Draw) -> Conv:
    axes = draw.pick({2: 5, 3: 1})
    most = 2048 if draw.support else 264
    operation: Operation = draw.choice(("fwd", "fwd", "dgrad", "wgrad"))
    dtype = draw.choice(FLOATS)
    graph = draw.chance(0.5)
    fused = graph and operation == "fwd" and draw.chance(0.5)
    step = draw.pick({8: 3, 1: 1})  # tensor cores want channels in eights
    channels, filters, groups = draw.size(most, step), draw.size(most, step), 1
    if draw.chance(0.15):  # depthwise
        groups, filters = channels, channels * draw.pick({1: 3, 2: 1})
    elif draw.chance(0.15):
        groups = draw.choice((2, 3, 4, 32))
        channels, filters = (groups * draw.size(max(step, most // groups), step) for _ in range(2))

    def per_axis(weights: dict[int, int]) -> tuple[int, ...]:
        return (
            (draw.pick(weights),) * axes
            if draw.chance(0.7)
            else tuple(draw.pick(weights) for _ in range(axes))
        )

    window = per_axis({1: 6, 2: 1, 3: 8, 4: 1, 5: 2, 7: 2, 11: 1})
    return Conv(
        operation=operation,
        dtype=dtype,
        layout=draw.choice((*_LAYOUTS, "channels_last")),
        graph=graph,
        bias=fused and draw.chance(0.8),
        relu=fused and draw.chance(0.8),
        tf32=dtype == "fp32" and draw.chance(0.5),
        batch=draw.size(256) if draw.support else draw.pick({1: 3, 2: 3, 3: 2, 8: 1, 17: 1, 64: 1}),
        channels=channels,
        filters=filters,
        size=tuple(draw.size((256 if draw.support else 66) // (axes - 1) ** 2) for _ in range(axes)),
        window=window,
        stride=per_axis({1: 1, 2: 4, 3: 1, 4: 1}) if draw.chance(0.35) else (),
        padding=draw.pick(
            {tuple(length // 2 for length in window): 4, (): 3, per_axis({0: 1, 1: 2, 3: 1}): 1}
        ),
        dilation=per_axis({1: 1, 2: 3, 3: 1}) if draw.chance(0.15) else (),
        groups=groups,
        offset=draw.choice((1, 2, 4)) if not graph and draw.chance(0.1) else 0,
        deterministic=draw.chance(0.1),
        support=draw.support,
    )


def huge() -> Iterator[Conv]:
    case = Conv(batch=1, channels=64, filters=64, size=(33, 31), window=(3, 3), padding=(1, 1))
    case = replace(case, repeat=past(ELEMENT_EDGE, case.channels * 33 * 31))
    yield from (case, replace(case, operation="dgrad"), replace(case, graph=True, dtype="bf16"))


def label(case: Conv) -> str:
    def by(lengths: tuple[int, ...]) -> str:
        return "x".join(map(str, lengths))

    spatial = "dhw"[-len(case.size) :]
    layout = f"n{spatial}c" if case.layout == "channels_last" else f"nc{spatial}"
    dtype = "tf32" if case.tf32 else case.dtype
    kind = words(
        case.operation,
        dtype,
        layout,
        case.graph and "graph",
        case.offset and "offset",
        case.deterministic and "det",
    )
    per_axis = {"f": case.window, "s": case.stride, "p": case.padding, "d": case.dilation}
    geometry = (letter + by(values) for letter, values in per_axis.items() if values)
    shape = words(by(case.size), *geometry, case.groups > 1 and f"g{case.groups}")
    return f"conv/{kind}/n{case.batch}c{case.channels}k{case.filters}-{shape}"


def smoke() -> Iterator[Conv]:
    plain = Conv(batch=2, channels=16, filters=32, size=(14, 15), window=(3, 3), padding=(1, 1))
    volume = Conv(batch=2, channels=8, filters=16, size=(5, 8, 9), window=(3, 3, 3), padding=(1, 1, 1))
    for operation, dtype, layout in product(get_args(Operation), FLOATS, _LAYOUTS):
        for shape in (plain, volume):
            yield replace(shape, operation=operation, dtype=dtype, layout=layout)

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
    for shape, operation, layout in product(shapes, get_args(Operation), _LAYOUTS):
        yield replace(shape, operation=operation, dtype=next(dtypes), layout=layout)

    # Large enough for the engines that real layers get.
    large = replace(plain, batch=16, channels=128, filters=128, size=(28, 28))
    for operation in get_args(Operation):
        yield replace(large, operation=operation)
        yield replace(plain, operation=operation, dtype="fp32", tf32=True)


def perf() -> Iterator[Conv]:
    large = Conv(batch=40, channels=128, filters=128, size=(56, 56), window=(3, 3), padding=(1, 1))
    small = replace(large, batch=2, channels=64, filters=64, size=(14, 14))
    for operation in get_args(Operation):
        yield replace(large, operation=operation)
        yield replace(small, operation=operation, dtype="bf16")
    yield Conv(dtype="bf16", batch=4, channels=32, filters=64, size=(16, 28, 28), window=(3, 3, 3))
    yield replace(large, groups=large.channels)
    yield replace(large, graph=True, stride=(2, 2))
