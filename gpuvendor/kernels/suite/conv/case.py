"""Convolution cases. The reference is one matrix product for each tap of the filter."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import Literal, TypeAlias

import numpy as np

from gpuvendor.kernels.suite.case import Arrays, Case, Count, Launch, Size, Tensor, require
from gpuvendor.kernels.suite.precision import SLACK, UNIT_ROUNDOFF, Array, Expected, Float, rounding_error

Operation: TypeAlias = Literal["fwd", "dgrad", "wgrad"]
_Index: TypeAlias = tuple[int | slice, ...]

# A Winograd or FFT engine errs like a sum of this many terms a tap, however few the channels.
_TRANSFORM_TERMS = 16
_TF32_PRODUCT_ERROR = 2 * 2.0**-10  # both factors are cut off after ten bits
_FEW_OUTPUTS = 1024  # too few for their mean square to say how large their terms were
# The function, and its operands with the output last.
_CALLS: dict[Operation, tuple[str, str]] = {
    "fwd": ("conv_forward", "xwy"),
    "dgrad": ("conv_backward_data", "ywx"),
    "wgrad": ("conv_backward_weight", "yxw"),
}


@dataclass(frozen=True, kw_only=True)
class Conv(Case):
    family = "conv"
    halved = (("batch",), ("size",))

    operation: Operation = "fwd"
    dtype: Float = "fp16"
    layout: Literal["channels_last", "channels_first"] = "channels_last"
    graph: bool = False  # through the frontend's graph API, and not its builders
    bias: bool = False
    relu: bool = False
    tf32: bool = False
    batch: Size
    channels: Size
    filters: Size
    size: tuple[Size, ...]
    window: tuple[Size, ...]
    stride: tuple[Size, ...] = ()  # empty for 1 along every axis; likewise padding 0 and dilation 1
    padding: tuple[Count, ...] = ()
    dilation: tuple[Size, ...] = ()
    groups: Size = 1
    offset: Count = 0  # elements by which every tensor is misaligned

    def __post_init__(self) -> None:
        axes = len(self.size)
        require(axes in (2, 3) and len(self.window) == axes, "size and window must both have 2 or 3 axes")
        for name in ("stride", "padding", "dilation"):
            require(len(getattr(self, name)) in (0, axes), f"{name} must have as many axes as size")
        require(min(self._output_size()) > 0, "the window is larger than the padded input")
        require(
            self.channels % self.groups == self.filters % self.groups == 0,
            "groups must divide channels and filters",
        )
        require(self.dtype == "fp32" or not self.tf32, "tf32 needs dtype fp32")
        if self.bias or self.relu:
            require(self.graph and self.operation == "fwd", "bias and relu need graph, and operation fwd")
        require(not (self.graph and self.offset), "the graph API takes no offset")
        require(self.repeat == 1 or self.operation != "wgrad", "wgrad takes no repeat")

    def tensors(self) -> dict[str, Tensor]:
        order = (0, *range(2, 2 + len(self.size)), 1) if self.layout == "channels_last" else ()
        like = partial(Tensor, dtype=self.dtype, order=order, offset=self.offset)
        return {
            "x": like((self.batch, self.channels, *self.size), repeat=self.repeat),
            "w": like((self.filters, self.channels // self.groups, *self.window)),
            "y": like((self.batch, self.filters, *self._output_size()), repeat=self.repeat),
        } | ({"bias": Tensor((self.filters,), self.dtype)} if self.bias else {})

    def inputs(self, rng: np.random.Generator) -> Arrays:
        tensors = self.tensors()
        inputs = {name: tensors[name].normal(rng) for name in _CALLS[self.operation][1][:2]}
        # As large as the sums that it is added to, so that it counts.
        deviation = math.sqrt(math.prod(tensors["w"].shape[1:]))
        return inputs | ({"bias": tensors["bias"].normal(rng, deviation)} if self.bias else {})

    def reference_work(self) -> int:
        taps, outputs = math.prod(self.window), self.batch * math.prod(self._output_size())
        products = self.channels * self.filters // self.groups // 100  # BLAS is that much faster
        return super().reference_work() + taps * outputs * (self.channels + self.filters + products) // 8

    def launcher(self, kernels: ModuleType, operands: Mapping[str, object]) -> Launch:
        function, names = _CALLS[self.operation]
        options = {
            "stride": self.stride or 1,
            "padding": self.padding or 0,
            "dilation": self.dilation or 1,
            "groups": self.groups,
            "deterministic": self.deterministic,
            "tf32": self.tf32,
        }
        if not self.graph:
            return partial(getattr(kernels, function), *(operands[name] for name in names), **options)
        gradients = () if self.operation == "fwd" else (names[0], names[2])
        named = {f"d{name}" if name in gradients else name: operand for name, operand in operands.items()}
        return partial(kernels.conv._conv_graph, **named, **options, relu=self.relu)

    def expected(self, inputs: Arrays) -> dict[str, Expected]:
        output = _CALLS[self.operation][1][2]
        values = self.reference(inputs)
        products = math.prod(self.tensors()["y"].shape) * math.prod(self.tensors()["w"].shape[1:])
        terms = max(products / values.size, math.prod(self.window) * _TRANSFORM_TERMS)
        few = values.size < _FEW_OUTPUTS
        squares = self.reference({name: operand**2 for name, operand in inputs.items()}) if few else values**2
        # Engines split sums and transform tiles, so an element's error follows its neighbours' size too.
        size = np.abs(values) + np.sqrt(np.mean(squares))
        if self.bias:
            bias = inputs["bias"].reshape(-1, *[1] * len(self.size))
            values, size = values + bias, size + np.abs(bias)
        error = rounding_error(size, self.dtype) + UNIT_ROUNDOFF["fp32"] * terms * size
        if self.tf32:
            error += _TF32_PRODUCT_ERROR * size
        return {output: Expected(np.maximum(values, 0) if self.relu else values, SLACK * error)}

    def reference(self, inputs: Arrays) -> Array:
        """Without the bias and the ReLU."""
        x, w, y = (inputs.get(name, np.zeros(self.tensors()[name].shape)) for name in "xwy")
        padding = [axis[2] for axis in self._axes()]
        padded = np.pad(x, [(0, 0), (0, 0), *((p, p) for p in padding)])
        y_grouped = y.reshape(self.batch, self.groups, self.filters // self.groups, -1)
        for tap, seen in self._taps():
            x_tap = padded[seen].reshape(self.batch, self.groups, self.channels // self.groups, -1)
            w_tap = w[tap].reshape(self.groups, self.filters // self.groups, -1)
            if self.operation == "fwd":
                y_grouped += w_tap @ x_tap
            elif self.operation == "dgrad":
                padded[seen] += (w_tap.mT @ y_grouped).reshape(*x.shape[:2], *y.shape[2:])
            else:
                w[tap] = (y_grouped @ x_tap.mT).sum(axis=0).reshape(w.shape[:2])
        if self.operation == "dgrad":
            return padded[_spatial(slice(p, p + n) for p, n in zip(padding, self.size, strict=True))]
        return y if self.operation == "fwd" else w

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
