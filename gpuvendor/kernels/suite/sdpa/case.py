"""Attention cases. Inputs and reference are dense and unscaled; storage.py says how the kernel holds them."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import Annotated, Literal, TypeAlias

import numpy as np
from msgspec import Meta

from gpuvendor.kernels.suite.case import Arrays, Case, Count, Launch, Size, Tensor, require
from gpuvendor.kernels.suite.precision import Array, Expected, rounded
from gpuvendor.kernels.suite.sdpa import storage
from gpuvendor.kernels.suite.sdpa.reference import Reference

Operation: TypeAlias = Literal["fwd", "infer", "bwd"]  # infer keeps no log-sum-exp
# x10: every input is ten times as large. neg and pos: all logits lie near -120 or +120.
Logits: TypeAlias = Literal["normal", "x10", "neg", "pos"]
# One bias for each batch entry and head, one for all, one for each batch entry, or one for each head.
Bias: TypeAlias = Literal["nobias", "bias", "sharedbias", "batchbias", "headbias"]

_FAR_LOGIT = 120  # its exponential, or that of its negative, is beyond float32
_FORWARD = ("q", "k", "v", "out", "lse")
_BACKWARD = ("dout", *_FORWARD, "dq", "dk", "dv")
_OPTIONAL = ("bias", "q_lengths", "kv_lengths")


@dataclass(frozen=True, kw_only=True)
class Sdpa(Case):
    family = "sdpa"
    halved = (("batch",), ("heads", "kv_heads"), ("heads",), ("kv_heads",), ("queries", "keys"))

    operation: Operation = "fwd"
    dtype: Literal["bf16", "fp16", "fp8"] = "bf16"
    logits: Logits = "normal"
    causal: bool = False
    bottom_right: bool = False  # the diagonal ends at the last query and key
    bias: Bias = "nobias"
    padded: bool = False  # each sequence has lengths of its own
    empty: bool = False  # and the second has none of either
    ragged: bool = False  # and they lie end to end, without the padding
    batch: Size = 2
    heads: Size = 4
    kv_heads: Count = 0  # 0 for as many as `heads`
    head_size: Size = 64
    value_size: Count = 0  # 0 for `head_size`
    queries: Size
    keys: Size
    window: Count = 0  # a query sees so many keys up to the diagonal; 0 for all
    page: Count = 0  # k and v lie in shuffled pages of so many tokens
    scale: Annotated[float, Meta(gt=0, le=1000)] | None = None
    # The axes from outermost to innermost, each with its number of unused positions: a third of a packed QKV
    # tensor of 4 heads is bsh8d. A tensor without its own has `layout`, and a gradient that of its tensor.
    layout: str = "bhsd"
    k_layout: str = ""
    v_layout: str = ""
    out_layout: str = ""
    dout_layout: str = ""
    dq_layout: str = ""
    dk_layout: str = ""
    dv_layout: str = ""
    lse_layout: str = "bhs"

    def __post_init__(self) -> None:
        step = 16 if self.dtype == "fp8" else 8
        require(self.heads % (self.kv_heads or 1) == 0, "kv_heads must divide heads")
        require(
            self.head_size % step == self.value_size % step == 0, f"head sizes must be multiples of {step}"
        )
        require(self.causal or not self.bottom_right, "bottom_right needs causal")
        require(self.queries <= self.keys or not self._banded, "some queries would see no key")
        require(
            self.padded or not (self.ragged or self.page or self.empty), "ragged, page and empty need padded"
        )
        require(self.batch > 1 or not self.empty, "empty needs a batch above 1")
        require(not self.page or (not self.backward and self.bias == "nobias"), "page takes no bwd or bias")
        require(
            self.dtype != "fp8" or (self.logits, self.bias) == ("normal", "nobias"),
            "fp8 takes no logits or bias",
        )
        plain = not (self.ragged or self.page or self.bias != "nobias")
        require(self.repeat == 1 or plain, "repeat takes no ragged, page or bias")
        for name in _BACKWARD:
            layout = self._layout(name)
            order, gaps = storage.parse_layout(layout, "bhs" if name == "lse" else "bhsd")
            require(
                name == "lse" or gaps[3] % step == 0,
                f"in {layout}, the gap after d must be a multiple of {step}",
            )
            require(
                self.repeat == 1 or (order[0], gaps[0]) == (0, 0), "with repeat, a layout must start with b"
            )
            if self.ragged and (name != "lse" or layout != "bhs"):
                require(re.match("bsh", layout), "a ragged layout must start with bsh")
                require(layout == self._layout(name.removeprefix("d")), "ragged gradients take no layouts")

    @property
    def backward(self) -> bool:
        return self.operation == "bwd"

    def tensors(self) -> dict[str, Tensor]:
        kv = (self.batch * self._pages, self.page) if self.page else (self.batch, self.keys)
        kv_heads, value_size = self.kv_heads or self.heads, self.value_size or self.head_size
        shapes: dict[str, tuple[int, ...]] = {
            "q": (self.batch, self.heads, self.queries, self.head_size),
            "k": (kv[0], kv_heads, kv[1], self.head_size),
            "v": (kv[0], kv_heads, kv[1], value_size),
            "out": (self.batch, self.heads, self.queries, value_size),
        }
        if self.backward:
            shapes |= {f"d{name}": shape for name, shape in shapes.items()}
        if self.operation != "infer":
            shapes["lse"] = shapes["q"][:3]
        tensors = {}
        for name, shape in shapes.items():
            order, gaps = storage.parse_layout(self._layout(name), "bhsd"[: len(shape)])
            tensors[name] = Tensor(
                shape, "fp32" if name == "lse" else self.dtype, order, 0, gaps, self.repeat
            )
        for name in _FORWARD:
            if name in tensors and self._is_ragged(name):
                tensors[f"{name}_offsets"] = Tensor((self.batch + 1,), "i64" if self.batch % 2 else "i32")
        if self.bias != "nobias":
            batch = self.batch if self.bias in ("bias", "batchbias") else 1
            heads = self.heads if self.bias in ("bias", "headbias") else 1
            tensors["bias"] = Tensor((batch, heads, self.queries, self.keys), self.dtype)
        if self.padded:
            tensors["q_lengths"] = tensors["kv_lengths"] = Tensor((self.batch,), "i32", repeat=self.repeat)
        if self.page:
            tensors["page_table"] = Tensor((self.batch, 1, self._pages, 1), "i32")
        if self.dtype == "fp8":
            tensors["scales"] = Tensor((len(storage.fp8_factors(self.backward)),), "fp32")
            tensors["amax"] = Tensor((4 if self.backward else 2,), "fp32")
        return tensors

    def inputs(self, rng: np.random.Generator) -> Arrays:
        def normal(name: str, deviation: float) -> Array:
            shape = tensors[name].shape
            if name in ("k", "v"):
                shape = self.batch, shape[1], self.keys, shape[3]
            return self._reference.rounded(name, rng.standard_normal(shape) * deviation)

        tensors = self.tensors()
        names = [name for name in ("q", "k", "v", "dout", "bias") if name in tensors]
        inputs: dict[str, Array] = {name: normal(name, 10 if self.logits == "x10" else 1) for name in names}
        if self.logits in ("neg", "pos"):
            q, k = normal("q", 0.1), normal("k", 0.1)
            q[..., 0] = 1
            k[..., 0] = (-_FAR_LOGIT if self.logits == "neg" else _FAR_LOGIT) / self._reference.scale
            inputs |= {"q": q, "k": rounded(k, self.dtype)}
        inputs |= self._settings(rng)
        if self.backward:
            # From the reference, so that a fault in the forward pass neither hides nor causes one here.
            forward = self._reference.forward(inputs)
            inputs["out"] = self._reference.rounded("out", forward["out"].values)
            inputs["lse"] = rounded(forward["lse"].values, "fp32")
        return inputs

    def timed_inputs(self, rng: np.random.Generator) -> Arrays:
        # About what normal inputs give, so that the probabilities are of a real size.
        lse = np.full((self.batch, self.heads, self.queries), math.log(self.keys) + 0.5)
        return self._settings(rng) | ({"lse": lse} if self.backward else {})

    def launcher(self, kernels: ModuleType, operands: Mapping[str, object]) -> Launch:
        options: dict[str, object] = {"causal": self.causal, "scale": self.scale}
        if self.backward:
            options["deterministic"] = self.deterministic
        if self._banded or operands.keys() - {*_BACKWARD, *_OPTIONAL}:
            options |= {"bottom_right": self.bottom_right, "window": self.window}
            return partial(kernels.sdpa._attention, **operands, **options)
        options |= {name: operands[name] for name in _OPTIONAL if name in operands}
        if self.backward:
            return partial(kernels.sdpa_backward, *map(operands.get, _BACKWARD), **options)
        return partial(kernels.sdpa_forward, *map(operands.get, _FORWARD), **options)

    def expected(self, inputs: Arrays) -> dict[str, Expected]:
        expected = self._reference.backward(inputs) if self.backward else self._reference.forward(inputs)
        if self.operation == "infer":
            del expected["lse"]
        if self.dtype == "fp8":
            expected["amax"] = self._amax(expected)
        return expected

    def stored(self, name: str, values: Array, inputs: Arrays) -> Array:
        if name not in _BACKWARD:
            return values
        if self.dtype == "fp8" and name != "lse" and values.dtype != bool:
            values = values * storage.FP8_SCALES[name]
        if self._is_ragged(name):
            return storage.ragged(values, inputs[storage.lengths_of(name)])
        if self.page and name in ("k", "v"):
            return storage.paged(values, inputs["page_table"], self.page)
        return values

    def reference_work(self) -> int:
        scores = self.batch * self.heads * self.queries * self.keys
        return (super().reference_work() + 3 * scores) * self.draws

    def _amax(self, expected: Mapping[str, Expected]) -> Expected:
        """Only that of `out` is checked, and only without padding, which cuDNN may or may not count."""
        if self.backward:
            return Expected(np.zeros(4), defined=False)
        out = expected["out"]
        largest = np.full(2, np.abs(out.values).max())
        return Expected(largest, float(np.max(out.tolerance)), np.array([False, not self.padded]))

    def _settings(self, rng: np.random.Generator) -> dict[str, Array]:
        """The inputs that say how to read the others."""
        settings: dict[str, Array] = {}
        if self.dtype == "fp8":
            settings["scales"] = np.array(storage.fp8_factors(self.backward))
        if not self.padded:
            return settings
        # The first sequence is whole and the others are not.
        q, kv = (
            np.array([n, *rng.integers(1, max(n, 2), self.batch - 1)]) for n in (self.queries, self.keys)
        )
        if self.empty:
            q[1] = kv[1] = 0
        settings |= {"q_lengths": np.minimum(q, kv) if self._banded else q, "kv_lengths": kv}
        for name, tensor in (tensors := self.tensors()).items():
            if f"{name}_offsets" in tensors:
                tokens = np.cumsum([0, *settings[storage.lengths_of(name)]])
                settings[f"{name}_offsets"] = tokens * tensor.strides[2]
        if self.page:
            settings["page_table"] = rng.permutation(self.batch * self._pages).reshape(self.batch, 1, -1, 1)
        return settings

    def _layout(self, name: str) -> str:
        own: str = self.layout if name == "q" else getattr(self, f"{name}_layout")
        return own or (self._layout(name[1:]) if name.startswith("d") else self.layout)

    def _is_ragged(self, name: str) -> bool:
        """Beside ragged tensors, the statistics may be dense, and k and v paged."""
        return self.ragged and self._layout(name) != "bhs" and not (self.page and name in ("k", "v"))

    @property
    def _banded(self) -> bool:
        return self.bottom_right or self.window > 0

    @property
    def _pages(self) -> int:
        return -(-self.keys // self.page)

    @property
    def _reference(self) -> Reference:
        scale = 1 / math.sqrt(self.head_size) if self.scale is None else self.scale
        return Reference(self.dtype, scale, self.causal, self.bottom_right, self.window)
