from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import get_args

from gpuvendor.kernels.suite.draw import BYTE_EDGE, ELEMENT_EDGE, Draw, past
from gpuvendor.kernels.suite.primitives.case import Operation, Primitive, element_types

KIND = Primitive
LAUNCHES, QUERIES = 350, 0

_PERIOD = 100_003  # prime, so that an offset that wraps around lands on another value


def draw(draw: Draw) -> Primitive:
    operation = draw.choice(get_args(Operation))
    segmented = operation.startswith("segmented")
    count = draw.size(draw.choice((5000, 400_000))) if draw.chance(0.97) else 0
    if draw.chance(0.3):  # the libraries' tiles are threads times an odd number of items
        count = draw.choice((128, 256, 384, 512)) * draw.randint(3, 24) * draw.randint(1, 9) + draw.randint(
            -1, 1
        )
    return Primitive(
        operation=operation,
        dtype=draw.choice(element_types(operation)),
        thrust=not segmented and draw.chance(0.5),
        own_functor=draw.chance(0.5),
        duplicates=draw.chance(0.25),
        count=count,
        segments=draw.size(3000) if segmented else 0,
        offset=draw.pick({0: 6, 1: 1, 2: 1, 3: 1}),
        out_offset=draw.pick({0: 6, 1: 1, 2: 1, 3: 1}),
    )


def smoke() -> Iterator[Primitive]:
    """Every way of calling every algorithm."""
    for operation, thrust, own_functor in product(get_args(Operation), (False, True), (False, True)):
        segments = 300 * operation.startswith("segmented")
        if not (segments and thrust) and not (operation == "segmented_sort" and own_functor):
            yield Primitive(
                operation=operation, thrust=thrust, own_functor=own_functor, count=_PERIOD, segments=segments
            )


def huge() -> Iterator[Primitive]:
    """Between the two edges, a library counts elements in 32 bits while their bytes no longer fit."""
    for case, elements in product(smoke(), (BYTE_EDGE // 4, ELEMENT_EDGE)):
        if not case.segments:
            yield replace(case, repeat=past(elements, _PERIOD))


def perf() -> Iterator[Primitive]:
    operations: tuple[Operation, ...] = ("negate", "reduce", "inclusive_scan", "sort")
    return (Primitive(operation=operation, count=_PERIOD, repeat=160) for operation in operations)


def label(case: Primitive) -> str:
    return case.id
