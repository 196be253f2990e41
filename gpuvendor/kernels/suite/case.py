"""What every case provides: its tensors, seeded inputs, a launch and a reference.

A case is plain data. Its fields are the keys of a `cases` file, and its id spells them out; see ids.py.
"""

import math
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import Annotated, ClassVar, TypeAlias

import numpy as np
from msgspec import Meta

from gpuvendor.kernels.suite import ids
from gpuvendor.kernels.suite.draw import BYTE_EDGE, ELEMENT_EDGE
from gpuvendor.kernels.suite.precision import NUMPY_TYPES, Array, Dtype, Expected, rounded

Arrays: TypeAlias = Mapping[str, Array]
Launch: TypeAlias = Callable[[], None]
Size: TypeAlias = Annotated[int, Meta(ge=1, lt=2**31)]
Count: TypeAlias = Annotated[int, Meta(ge=0, lt=2**31)]


@dataclass(frozen=True)
class Tensor:
    """A tensor as it lies in GPU memory."""

    shape: tuple[int, ...]
    dtype: Dtype
    order: tuple[int, ...] = ()  # the axes from outermost to innermost, if not as in `shape`
    offset: int = 0  # elements past an aligned address
    gaps: tuple[int, ...] = ()  # unused positions at the end of each axis
    repeat: int = 1  # the kernel sees so many copies of it, end to end along the first axis

    @property
    def axes(self) -> tuple[int, ...]:
        return self.order or tuple(range(len(self.shape)))

    @property
    def stored_shape(self) -> list[int]:
        """With the gaps, from the outermost axis to the innermost."""
        return [self.shape[axis] + (self.gaps[axis] if self.gaps else 0) for axis in self.axes]

    @property
    def strides(self) -> tuple[int, ...]:
        lengths, axes = self.stored_shape, self.axes
        return tuple(math.prod(lengths[axes.index(axis) + 1 :]) for axis in range(len(axes)))

    @property
    def nbytes(self) -> int:
        """Of one copy."""
        return math.prod(self.stored_shape) * NUMPY_TYPES[self.dtype].itemsize

    def normal(self, rng: np.random.Generator, deviation: float = 1.0) -> Array:
        return rounded(rng.standard_normal(self.shape) * deviation, self.dtype)


@dataclass(frozen=True, kw_only=True)
class Case(ABC):
    """Fields that contradict each other raise ValueError."""

    family: ClassVar[str]
    always_in_id: ClassVar[tuple[str, ...]] = ("operation", "dtype")
    halved: ClassVar[tuple[tuple[str, ...], ...]]  # the sizes to halve together if it is too large, in order

    draws: Annotated[int, Meta(ge=1, le=1000)] = 1  # sets of inputs to check, for a fault that only some show
    deterministic: bool = False  # a second launch must give the same bits
    # The GPU gets so many copies of the case as one, and some of them are checked. So a tensor of 2^31
    # elements needs neither that much host memory nor a reference of that size.
    repeat: Size = 1
    support: bool = False  # only ask whether the library has an engine for it

    @cached_property
    def id(self) -> str:
        return ids.write(self)

    @property
    def parameters(self) -> str:
        """The id, with what follows from it and may explain a failure."""
        if self.repeat == 1:
            return self.id
        tensors = self.tensors().values()
        passed = {
            "past 4 GiB": any(tensor.nbytes * tensor.repeat > BYTE_EDGE for tensor in tensors),
            "past 2^31 elements": any(
                math.prod(tensor.shape) * tensor.repeat > ELEMENT_EDGE for tensor in tensors
            ),
        }
        family, words, numbers = self.id.split("/")
        return f"{family}/{'-'.join([words, *filter(passed.get, passed)])}/{numbers}"

    @abstractmethod
    def tensors(self) -> dict[str, Tensor]:
        """All operands, by name."""

    @abstractmethod
    def inputs(self, rng: np.random.Generator) -> Arrays:
        """Values, exact in their tensors' types, for the operands that the kernel reads."""

    @abstractmethod
    def expected(self, inputs: Arrays) -> dict[str, Expected]:
        """The reference for each operand that the kernel writes."""

    @abstractmethod
    def launcher(self, kernels: ModuleType, operands: Mapping[str, object]) -> Launch:
        """One call of the kernel, with as little Python around it as can be."""

    def expected_copies(self, inputs: Arrays, copies: Iterable[int]) -> Iterator[dict[str, Expected]]:
        """The reference for each of these copies. They are the same unless the kernel mixes them."""
        expected = self.expected(inputs)
        return (expected for _ in copies)

    def stored(self, name: str, values: Array, inputs: Arrays) -> Array:
        """An operand's values, or their tolerances or mask, as the kernel holds them."""
        return values

    def timed_inputs(self, rng: np.random.Generator) -> Arrays:
        """The inputs that cannot be plain noise when the case is timed."""
        return {}

    def fault_after_launch(self, kernels: ModuleType) -> str | None:
        """What is wrong beyond the tensors' values, if anything."""
        return None

    def reference_work(self) -> int:
        """About how many elements NumPy has to touch."""
        return sum(math.prod(tensor.shape) for tensor in self.tensors().values())

    def gpu_bytes(self) -> int:
        return 0 if self.support else sum(tensor.nbytes * tensor.repeat for tensor in self.tensors().values())

    def generator(self) -> np.random.Generator:
        """Seeded by the id, so that both pins see the same inputs, in whatever order the cases run."""
        return np.random.default_rng(zlib.crc32(self.id.encode()))


def require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def words(*parts: str | bool | int | None) -> str:
    """A part of an id, from those of `parts` that apply."""
    return "-".join(part for part in parts if isinstance(part, str) and part)
