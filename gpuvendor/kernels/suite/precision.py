"""The data types, and how far a right answer may lie from its float64 reference."""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Dtype: TypeAlias = Literal["fp32", "fp16", "bf16", "fp8", "i32", "i64"]
Float: TypeAlias = Literal["fp32", "fp16", "bf16"]

NUMPY_TYPES: dict[Dtype, np.dtype[Any]] = {
    "fp32": np.dtype(np.float32),
    "fp16": np.dtype(np.float16),
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "fp8": np.dtype(ml_dtypes.float8_e4m3fn),
    "i32": np.dtype(np.int32),
    "i64": np.dtype(np.int64),
}
HALVES: tuple[Literal["bf16", "fp16"], ...] = ("bf16", "fp16")
FLOATS: tuple[Float, ...] = (*HALVES, "fp32")
# The largest relative error of one rounding, and the least absolute one, which subnormal numbers set.
UNIT_ROUNDOFF: dict[Dtype, float] = {"fp32": 2.0**-24, "fp16": 2.0**-11, "bf16": 2.0**-8, "fp8": 2.0**-4}
_UNDERFLOW: dict[Dtype, float] = {"fp32": 2.0**-126, "fp16": 2.0**-25, "bf16": 2.0**-126, "fp8": 2.0**-10}

# Independent roundings add up as a root of squares, with a deviation of at most 0.58 of that root. Four times
# the root is then seven deviations, which no element of a right answer reaches.
SLACK = 4.0


def rounded(values: Array, dtype: Dtype) -> Array:
    """The nearest values of `dtype`, as float64."""
    return values.astype(NUMPY_TYPES[dtype]).astype(np.float64)


def rounding_error(values: Array, dtype: Dtype) -> Array:
    """The most that rounding to `dtype` can change each value."""
    error: Array = np.maximum(UNIT_ROUNDOFF[dtype] * np.abs(values), _UNDERFLOW[dtype])
    return error


@dataclass(frozen=True)
class Expected:
    """An output's reference. Elements outside `defined` may hold anything."""

    values: Array
    tolerance: Array | float = 0.0
    defined: Array | bool = True

    def fault(self, actual: Array, start: int = 0) -> str | None:
        """What is wrong with `actual`, if anything. It lies at `start` along a tensor's first axis."""
        actual = actual.astype(np.float64)
        # First, because NaN is not greater than any tolerance.
        broken = ~np.isfinite(actual) & self.defined
        if broken.any():
            at = _first(broken)
            kind = "NaN" if np.isnan(actual[at]) else "infinite"
            return (
                f"is {kind} at {_place(at, start)}; {broken.sum()} of {actual.size} elements are not finite"
            )
        wrong = (np.abs(actual - self.values) > self.tolerance) & self.defined
        if not wrong.any():
            return None
        at = _first(wrong)
        allowed = np.broadcast_to(self.tolerance, actual.shape)[at]
        return (
            f"is {actual[at]:.7g} at {_place(at, start)}, expected {self.values[at]:.7g} "
            f"within {allowed:.2g}; {wrong.sum()} of {actual.size} elements are wrong"
        )


def _first(mask: Array) -> tuple[int, ...]:
    return tuple(int(i) for i in np.unravel_index(mask.argmax(), mask.shape))


def _place(at: tuple[int, ...], start: int) -> tuple[int, ...]:
    return start + at[0], *at[1:]
