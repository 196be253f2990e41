"""Making a case simpler: a failing one to explain it, and a large one so that it has a reference."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

from gpuvendor.kernels.suite import ids
from gpuvendor.kernels.suite.case import Case

MOST_REFERENCE_WORK = 30_000_000  # a few seconds, and a GiB or two


def checkable(case: Case) -> tuple[Case, bool]:
    """A case whose reference is affordable, and whether the GPU still gets the same call. Or ValueError."""
    is_whole = True
    while not case.support and case.reference_work() > MOST_REFERENCE_WORK:
        if (batch := getattr(case, "batch", 1)) > 1 and (
            folded := _changed(case, batch=1, repeat=case.repeat * batch)
        ):
            case = folded
            continue
        halves = (
            _changed(case, **{name: _half(getattr(case, name)) for name in names}) for names in case.halved
        )
        smaller = next((half for half in halves if half and half != case), None)
        if not smaller:
            raise ValueError("the case is too large to have a reference, even with its sizes halved")
        case, is_whole = smaller, False
    return case, is_whole


def _half(value: Any) -> Any:
    """Zero, which stands for a default, stays."""
    return tuple(map(_half, value)) if isinstance(value, tuple) else (value + 1) // 2


def _changed(case: Case, **fields: Any) -> Case | None:
    try:
        return ids.decode(type(case), dataclasses.asdict(case) | fields)
    except ValueError:
        return None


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
    values = _values(getattr(case, name), case.__dataclass_fields__[name].default)
    return filter(None, (_changed(case, **{name: value}) for value in values))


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
            yield from ((*value[:axis], shorter, *value[axis + 1 :]) for shorter in _values(length, None))
    elif default not in (value, dataclasses.MISSING):
        yield default
