"""What every case provides: its tensors, seeded inputs, a launch and a reference."""

import math
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import TypeAlias

import numpy as np

from gpuvendor.kernels.suite.precision import NUMPY_TYPES, Array, Dtype, Expected, rounded

Arrays: TypeAlias = Mapping[str, Array]
Launch: TypeAlias = Callable[[], None]


@dataclass(frozen=True)
class Tensor:
    """A tensor without gaps, as it lies in GPU memory."""

    shape: tuple[int, ...]
    dtype: Dtype
    order: tuple[int, ...] = ()  # the axes from outermost to innermost, if not as in `shape`
    offset: int = 0  # elements past an aligned address

    @property
    def axes(self) -> tuple[int, ...]:
        return self.order or tuple(range(len(self.shape)))

    @property
    def strides(self) -> tuple[int, ...]:
        lengths = [self.shape[axis] for axis in self.axes]
        return tuple(math.prod(lengths[self.axes.index(axis) + 1 :]) for axis in range(len(self.shape)))

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * NUMPY_TYPES[self.dtype].itemsize

    def normal(self, rng: np.random.Generator, deviation: float = 1.0) -> Array:
        return rounded(rng.standard_normal(self.shape) * deviation, self.dtype)


@dataclass(frozen=True, kw_only=True)
class Case(ABC):
    draws: int = 1  # sets of inputs to check, for a fault that only some show
    deterministic: bool = False  # a second launch must give the same bits

    @property
    @abstractmethod
    def id(self) -> str:
        """The family, the operation and the shape, joined by slashes."""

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

    def timed_inputs(self, rng: np.random.Generator) -> Arrays:
        """The inputs that cannot be plain noise when the case is timed."""
        return {}

    def fault_after_launch(self, kernels: ModuleType) -> str | None:
        """What is wrong beyond the tensors' values, if anything."""
        return None

    def generator(self) -> np.random.Generator:
        """Seeded by the id, so that both pins see the same inputs, in whatever order the cases run."""
        return np.random.default_rng(zlib.crc32(self.id.encode()))


def words(*parts: str | bool | int | None) -> str:
    """A part of an id, from those of `parts` that apply."""
    return "-".join(part for part in parts if isinstance(part, str) and part)
