"""Making a failing case simpler, one field at a time."""

import dataclasses
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from gpuvendor.kernels.suite import ids
from gpuvendor.kernels.suite.case import Case


def cost(case: Case) -> tuple[bool, int]:
    """Sorts first the case that is quickest to try."""
    return not case.support, case.reference_work() * case.repeat


def smallest(case: Case, fails: Callable[[Case], bool]) -> Case:
    """A case that still fails, and none of whose fields can alone be made simpler."""
    values = dataclasses.asdict(case)
    # Options before sizes: each option less may save compiling a kernel for every later try.
    names = sorted(values.keys() - {"support"}, key=lambda name: (type(values[name]) in (int, tuple), name))
    while True:
        before = case
        for name in names:
            case = next(filter(fails, _simpler(case, name)), case)
        if case == before:
            return case


def _simpler(case: Case, name: str) -> Iterator[Case]:
    fields = dataclasses.asdict(case)
    for value in _values(fields[name], case.__dataclass_fields__[name].default):
        with suppress(ValueError):
            yield ids.decode(type(case), fields | {name: value})


def _values(value: Any, default: Any) -> Iterator[Any]:
    """Simplest first."""
    if type(value) is int:
        powers = [1 << bit for bit in range(value.bit_length())]
        # A remainder keeps the value's distance from the edge of every smaller tile.
        sizes = {*powers, *(value % power for power in powers), value // 2, value - value // 4}
        yield from sorted(size for size in sizes if size < value)
    elif isinstance(value, tuple):
        yield from [()] if value and default == () else []
        for axis, length in enumerate(value):
            yield from ((*value[:axis], each, *value[axis + 1 :]) for each in _values(length, None))
    elif default not in (value, dataclasses.MISSING):
        yield default
