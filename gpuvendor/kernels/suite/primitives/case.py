"""Cases of CUB, Thrust and rocPRIM. All values are whole numbers and all sums small, so results are exact."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import Literal, TypeAlias

import numpy as np

from gpuvendor.kernels.suite.case import Arrays, Case, Count, Launch, Tensor, require
from gpuvendor.kernels.suite.precision import Array, Expected

Operation: TypeAlias = Literal[
    "negate",
    "add",
    "select",
    "reduce",
    "inclusive_scan",
    "exclusive_scan",
    "segmented_reduce",
    "sort",
    "segmented_sort",
]
Element: TypeAlias = Literal["i32", "i64", "fp32"]

_INITIAL = 7  # of the sums that take one, as in library_call.cuh
_LARGEST_TERM = 9  # so that the sum of a million, in any order, is exact in float32
_MOST_FLOATS = 2**24 // (_LARGEST_TERM + 1)


def element_types(operation: Operation) -> tuple[Element, ...]:
    """Those that the native code is compiled for."""
    if "sort" in operation:
        return ("i32",)
    return ("i32", "i64") if operation in ("negate", "add", "select") else ("i32", "fp32")


@dataclass(frozen=True, kw_only=True)
class Primitive(Case):
    family = "primitives"
    halved = (("count", "segments"),)

    operation: Operation
    dtype: Element = "i32"
    thrust: bool = False  # or else CUB, or rocPRIM
    own_functor: bool = False  # or else the library's
    duplicates: bool = False  # few distinct values, a third of them zero
    count: Count
    segments: Count = 0
    offset: Count = 0  # elements by which the inputs are misaligned
    out_offset: Count = 0

    def __post_init__(self) -> None:
        require(
            self.dtype in element_types(self.operation), f"{self.operation} is not built for {self.dtype}"
        )
        require(
            self.dtype != "fp32" or self.count * self.repeat <= _MOST_FLOATS,
            "too many to add up exactly in fp32",
        )
        require(self.count > 0 or self.repeat == 1, "repeat needs a count")
        require(self._segmented == (self.segments > 0), "segments goes with the segmented operations")
        require(
            not self._segmented or not (self.thrust or self.repeat > 1), "segments takes no thrust or repeat"
        )
        require(self.operation != "segmented_sort" or not self.own_functor, "segmented_sort takes no functor")

    def tensors(self) -> dict[str, Tensor]:
        x = Tensor((self.count,), self.dtype, offset=self.offset, repeat=self.repeat)
        y = Tensor((self.count,), self.dtype, offset=self.out_offset, repeat=self.repeat)
        if "reduce" in self.operation:
            y = Tensor((self.segments or 1,), self.dtype, offset=self.out_offset)
        tensors = {"x": x, "y": y}
        if self.operation == "add":
            tensors["other"] = x
        if self.operation == "select":
            tensors["selected"] = Tensor((1,), "i64")
        if self._segmented:
            tensors["offsets"] = Tensor((self.segments + 1,), "i32")
        return tensors

    def inputs(self, rng: np.random.Generator) -> Arrays:
        sums = "reduce" in self.operation or "scan" in self.operation
        largest = (
            1 if self.duplicates else _LARGEST_TERM if sums else {"i32": 2**30 - 1, "i64": 2**51}[self.dtype]
        )
        names = ("x", "other") if self.operation == "add" else ("x",)
        inputs = {name: rng.integers(-largest, largest + 1, self.count) for name in names}
        if self.operation == "select":
            inputs["x"][rng.random(self.count) < 0.01] = 0
        if self._segmented:  # of very unequal lengths, some of them 0
            cuts = np.sort(rng.random(self.segments - 1) ** 3 * self.count).astype(np.int64)
            inputs["offsets"] = np.array([0, *cuts, self.count])
        return inputs

    def timed_inputs(self, rng: np.random.Generator) -> Arrays:
        return self.inputs(rng)

    def launcher(self, kernels: ModuleType, operands: Mapping[str, object]) -> Launch:
        options = {"thrust": self.thrust, "own_functor": self.own_functor}
        return partial(kernels.primitives._primitive, self.operation, **operands, **options)

    def expected(self, inputs: Arrays) -> dict[str, Expected]:
        return next(self.expected_copies(inputs, [0]))

    def expected_copies(self, inputs: Arrays, copies: Iterable[int]) -> Iterator[dict[str, Expected]]:
        x = inputs["x"]
        for copy in copies:
            positions = copy * self.count + np.arange(self.count)
            if self.operation == "select":
                kept = x[x != 0]
                total = len(kept) * self.repeat
                values = kept[positions % len(kept)] if total else x
                yield {
                    "y": Expected(values, defined=positions < total),
                    "selected": Expected(np.array([total])),
                }
            elif self.operation == "sort":
                yield {"y": Expected(np.sort(x)[positions // self.repeat])}
            else:
                yield {"y": Expected(self._values(inputs, copy))}

    def _values(self, inputs: Arrays, copy: int) -> Array:
        x = inputs["x"]
        sums: Array = np.concatenate([[0], np.cumsum(x)])
        match self.operation:
            case "negate":
                return -x
            case "add":
                return np.asarray(x + inputs["other"])
            case "reduce":
                return np.asarray(sums[-1:] * self.repeat + _INITIAL)
            case "inclusive_scan":
                return np.asarray(sums[1:] + copy * sums[-1])
            case "exclusive_scan":
                return np.asarray(sums[:-1] + copy * sums[-1] + _INITIAL)
            case "segmented_reduce":
                return np.asarray(np.diff(sums[inputs["offsets"]]) + _INITIAL)
        return np.concatenate([np.sort(part) for part in np.split(x, inputs["offsets"][1:-1])])

    @property
    def _segmented(self) -> bool:
        return self.operation.startswith("segmented")
