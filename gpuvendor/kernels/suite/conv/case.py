"""Convolution cases. The reference is one matrix product for each tap of the filter."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import Literal, TypeAlias

import numpy as np

from gpuvendor.kernels.suite.case import Arrays, Case, Launch, Tensor, words
from gpuvendor.kernels.suite.precision import SLACK, UNIT_ROUNDOFF, Array, Dtype, Expected, rounding_error

Direction: TypeAlias = Literal["fwd", "dgrad", "wgrad"]
_Index: TypeAlias = tuple[int | slice, ...]

# A Winograd or FFT engine errs like a sum of this many terms a tap, however few the channels.
_TRANSFORM_TERMS = 16
_TF32_PRODUCT_ERROR = 2 * 2.0**-10  # both factors are cut off after ten bits
# The function, and its operands with the output last.
_CALLS: dict[Direction, tuple[str, str]] = {
    "fwd": ("conv_forward", "xwy"),
    "dgrad": ("conv_backward_data", "ywx"),
    "wgrad": ("conv_backward_weight", "yxw"),
}


@dataclass(frozen=True, kw_only=True)
class Conv(Case):
    direction: Direction = "fwd"
    dtype: Dtype = "fp16"
    channels_last: bool = True
    batch: int
    channels: int
    filters: int
    size: tuple[int, ...]
    window: tuple[int, ...]
    stride: tuple[int, ...] = ()  # empty for 1 along every axis; likewise padding 0 and dilation 1
    padding: tuple[int, ...] = ()
    dilation: tuple[int, ...] = ()
    groups: int = 1
    tf32: bool = False
    offset: int = 0  # elements by which every tensor is misaligned

    @property
    def id(self) -> str:
        spatial = "dhw"[-len(self.size) :]
        layout = f"n{spatial}c" if self.channels_last else f"nc{spatial}"
        per_axis = {"f": self.window, "s": self.stride, "p": self.padding, "d": self.dilation}
        dtype = "tf32" if self.tf32 else self.dtype
        kind = words(self.direction, dtype, layout, self.offset and "offset", self.deterministic and "det")
        geometry = (letter + _by(values) for letter, values in per_axis.items() if values)
        shape = words(_by(self.size), *geometry, self.groups > 1 and f"g{self.groups}")
        return f"conv/{kind}/n{self.batch}c{self.channels}k{self.filters}-{shape}"

    def tensors(self) -> dict[str, Tensor]:
        order = (0, *range(2, 2 + len(self.size)), 1) if self.channels_last else ()
        shapes = {
            "x": (self.batch, self.channels, *self.size),
            "w": (self.filters, self.channels // self.groups, *self.window),
            "y": (self.batch, self.filters, *self._output_size()),
        }
        return {name: Tensor(shape, self.dtype, order, self.offset) for name, shape in shapes.items()}

    def inputs(self, rng: np.random.Generator) -> Arrays:
        return {name: self.tensors()[name].normal(rng) for name in _CALLS[self.direction][1][:2]}

    def launcher(self, kernels: ModuleType, operands: Mapping[str, object]) -> Launch:
        function, names = _CALLS[self.direction]
        return partial(
            getattr(kernels, function),
            *(operands[name] for name in names),
            stride=self.stride or 1,
            padding=self.padding or 0,
            dilation=self.dilation or 1,
            groups=self.groups,
            deterministic=self.deterministic,
            tf32=self.tf32,
        )

    def expected(self, inputs: Arrays) -> dict[str, Expected]:
        output = _CALLS[self.direction][1][2]
        values = self.reference(inputs)
        products = math.prod(self.tensors()["y"].shape) * math.prod(self.tensors()["w"].shape[1:])
        terms = max(products / values.size, math.prod(self.window) * _TRANSFORM_TERMS)
        # Engines split sums and transform tiles, so an element's error follows its neighbours' size too.
        size = np.abs(values) + np.sqrt(np.mean(values**2))
        error = rounding_error(size, self.dtype) + UNIT_ROUNDOFF["fp32"] * terms * size
        if self.tf32:
            error += _TF32_PRODUCT_ERROR * size
        return {output: Expected(values, SLACK * error)}

    def reference(self, inputs: Arrays) -> Array:
        x, w, y = (inputs.get(name, np.zeros(tensor.shape)) for name, tensor in self.tensors().items())
        padding = [axis[2] for axis in self._axes()]
        padded = np.pad(x, [(0, 0), (0, 0), *((p, p) for p in padding)])
        y_grouped = y.reshape(self.batch, self.groups, self.filters // self.groups, -1)
        for tap, seen in self._taps():
            x_tap = padded[seen].reshape(self.batch, self.groups, self.channels // self.groups, -1)
            w_tap = w[tap].reshape(self.groups, self.filters // self.groups, -1)
            if self.direction == "fwd":
                y_grouped += w_tap @ x_tap
            elif self.direction == "dgrad":
                padded[seen] += (w_tap.mT @ y_grouped).reshape(*x.shape[:2], *y.shape[2:])
            else:
                w[tap] = (y_grouped @ x_tap.mT).sum(axis=0).reshape(w.shape[:2])
        if self.direction == "dgrad":
            return padded[_spatial(slice(p, p + n) for p, n in zip(padding, self.size, strict=True))]
        return y if self.direction == "fwd" else w

    def _axes(self) -> list[tuple[int, int, int, int, int]]:
        """The size, window, padding, stride and dilation of each spatial axis."""
        zeros, ones = (0,) * len(self.size), (1,) * len(self.size)
        columns = self.size, self.window, self.padding or zeros, self.stride or ones, self.dilation or ones
        return list(zip(*columns, strict=True))

    def _output_size(self) -> list[int]:
        return [(n + 2 * p - d * (f - 1) - 1) // s + 1 for n, f, p, s, d in self._axes()]

    def _taps(self) -> Iterator[tuple[_Index, _Index]]:
        """Each position in the filter, with the part of the padded input that it meets."""
        for tap in np.ndindex(*self.window):
            axes = zip(tap, self._axes(), self._output_size(), strict=True)
            seen = (slice(t * d, t * d + (m - 1) * s + 1, s) for t, (_, _, _, s, d), m in axes)
            yield _spatial(tap), _spatial(seen)


def _spatial(index: Iterable[int | slice]) -> _Index:
    return slice(None), slice(None), *index


def _by(lengths: tuple[int, ...]) -> str:
    return "x".join(map(str, lengths))
