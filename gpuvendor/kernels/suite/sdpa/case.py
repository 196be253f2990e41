"""Attention cases.

The tolerance of each element follows the roundings that any fused kernel makes: the probabilities and their
gradients go to the tensors' type before a matrix product, and the backward pass reads a rounded output.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import Literal, TypeAlias

import numpy as np

from gpuvendor.kernels.suite.case import Arrays, Case, Launch, Tensor, words
from gpuvendor.kernels.suite.precision import (
    SLACK,
    UNIT_ROUNDOFF,
    Array,
    Dtype,
    Expected,
    rounded,
    rounding_error,
)

# x10: every input is ten times as large. neg and pos: all logits lie near -120 or +120.
Logits: TypeAlias = Literal["normal", "x10", "neg", "pos"]

_FAR_LOGIT = 120  # its exponential, or that of its negative, is beyond float32
_FORWARD = ("q", "k", "v", "out", "lse")
_BACKWARD = ("dout", *_FORWARD, "dq", "dk", "dv")
_OPTIONAL = ("bias", "q_lengths", "kv_lengths")


@dataclass(frozen=True, kw_only=True)
class Sdpa(Case):
    backward: bool = False
    dtype: Dtype = "bf16"
    logits: Logits = "normal"
    batch: int = 2
    heads: int = 4
    kv_heads: int = 0  # 0 for as many as `heads`
    head_size: int = 64
    value_size: int = 0  # 0 for `head_size`
    queries: int
    keys: int
    causal: bool = False
    bias: Literal["", "bias", "sharedbias"] = ""  # a shared one is the same for every batch and head
    padded: bool = False  # each sequence has lengths of its own
    interleaved: bool = False  # (batch, length, heads, head size) in memory
    inference: bool = False  # a forward pass that keeps no log-sum-exp
    scale: float | None = None

    @property
    def id(self) -> str:
        kind = words(
            "bwd" if self.backward else "infer" if self.inference else "fwd",
            self.dtype,
            self.logits != "normal" and self.logits,
            self.causal and "causal",
            self.bias,
            self.padded and "padded",
            self.interleaved and "bshd",
            self.scale is not None and "scaled",
            self.deterministic and "det",
        )
        unequal = self.kv_heads and f"kv{self.kv_heads}", self.value_size and f"v{self.value_size}"
        lengths = f"s{self.keys}" if self.queries == self.keys else f"q{self.queries}k{self.keys}"
        return f"sdpa/{kind}/{words(f'b{self.batch}h{self.heads}d{self.head_size}', *unequal)}/{lengths}"

    def tensors(self) -> dict[str, Tensor]:
        def rows(heads: int, length: int, size: int) -> Tensor:
            shape = self.batch, heads or self.heads, length, size or self.head_size
            return Tensor(shape, self.dtype, (0, 2, 1, 3) if self.interleaved else ())

        tensors = {
            "q": rows(self.heads, self.queries, self.head_size),
            "k": rows(self.kv_heads, self.keys, self.head_size),
            "v": rows(self.kv_heads, self.keys, self.value_size),
            "out": rows(self.heads, self.queries, self.value_size),
        }
        if self.backward:
            tensors |= {f"d{name}": tensor for name, tensor in tensors.items()}
        if not self.inference:
            tensors["lse"] = Tensor((self.batch, self.heads, self.queries), "fp32")
        if self.bias:
            leading = (self.batch, self.heads) if self.bias == "bias" else (1, 1)
            tensors["bias"] = Tensor((*leading, self.queries, self.keys), self.dtype)
        if self.padded:
            tensors["q_lengths"] = tensors["kv_lengths"] = Tensor((self.batch,), "i32")
        return tensors

    def inputs(self, rng: np.random.Generator) -> Arrays:
        tensors = self.tensors()
        deviation = 10 if self.logits == "x10" else 1
        names = [name for name in ("q", "k", "v", "dout", "bias") if name in tensors]
        inputs: dict[str, Array] = {name: tensors[name].normal(rng, deviation) for name in names}
        if self.logits in ("neg", "pos"):
            q, k = (tensors[name].normal(rng, 0.1) for name in "qk")
            q[..., 0] = 1
            k[..., 0] = (-_FAR_LOGIT if self.logits == "neg" else _FAR_LOGIT) / self._scale()
            inputs |= {"q": q, "k": rounded(k, self.dtype)}
        inputs |= self._lengths(rng)
        if self.backward:
            # From the reference, so that a fault in the forward pass neither hides nor causes one here.
            probabilities, lse, _ = self._softmax(inputs)
            inputs["out"] = rounded(probabilities @ self._per_head(inputs["v"]), self.dtype)
            inputs["lse"] = rounded(lse, "fp32")
        return inputs

    def timed_inputs(self, rng: np.random.Generator) -> Arrays:
        # About what normal inputs give, so that the probabilities are of a real size.
        lse = np.full((self.batch, self.heads, self.queries), math.log(self.keys) + 0.5)
        return self._lengths(rng) | ({"lse": lse} if self.backward else {})

    def launcher(self, kernels: ModuleType, operands: Mapping[str, object]) -> Launch:
        options = {name: operands[name] for name in _OPTIONAL if name in operands}
        options |= {"causal": self.causal, "scale": self.scale}
        if not self.backward:
            return partial(kernels.sdpa_forward, *map(operands.get, _FORWARD), **options)
        options["deterministic"] = self.deterministic
        return partial(kernels.sdpa_backward, *map(operands.get, _BACKWARD), **options)

    def expected(self, inputs: Arrays) -> dict[str, Expected]:
        p, lse, logit_error = self._softmax(inputs)
        p_error = rounding_error(p, self.dtype) + p * logit_error
        if self.backward:
            return self._gradients(inputs, p, p_error)
        v = self._per_head(inputs["v"])
        real = self._within(inputs, "q_lengths", self.queries)
        expected = {"out": self._result(p @ v, p_error**2 @ v**2, real)}
        if not self.inference:
            # A kernel may add up the probabilities after it has rounded them.
            lse_error = np.sqrt((p_error**2).sum(axis=-1)) + logit_error[..., 0]
            expected["lse"] = Expected(lse, SLACK * lse_error, real[..., 0])
        return expected

    def _gradients(self, inputs: Arrays, p: Array, p_error: Array) -> dict[str, Expected]:
        q, dout = inputs["q"] * self._scale(), inputs["dout"]
        k, v = self._per_head(inputs["k"]) * self._scale(), self._per_head(inputs["v"])
        out = p @ v
        centred = dout @ v.mT - (dout * out).sum(axis=-1, keepdims=True)
        ds = p * centred
        # The rounding of `out` moves a whole row of `centred` by one amount.
        row_variance = ((dout * rounding_error(out, self.dtype)) ** 2).sum(axis=-1, keepdims=True)
        # A kernel may apply the scale before it rounds, and so underflow sooner.
        ds_error = rounding_error(ds * self._scale(), self.dtype) / self._scale()
        ds_variance = ds_error**2 + (p_error * centred) ** 2
        real_queries = self._within(inputs, "q_lengths", self.queries)
        real_keys = self._within(inputs, "kv_lengths", self.keys)
        return {
            "dq": self._result(ds @ k, ds_variance @ k**2 + row_variance * (p @ k) ** 2, real_queries),
            "dk": self._shared(ds.mT @ q, (ds_variance + row_variance * p**2).mT @ q**2, real_keys),
            "dv": self._shared(p.mT @ dout, p_error.mT**2 @ dout**2, real_keys),
        }

    def _softmax(self, inputs: Arrays) -> tuple[Array, Array, Array]:
        """The probabilities, each row's log-sum-exp, and the error that float32 leaves in a row's logits."""
        q, k = inputs["q"] * self._scale(), self._per_head(inputs["k"])
        logits = q @ k.mT + inputs.get("bias", 0)
        magnitude = (np.abs(q) @ np.abs(k).mT).max(axis=-1, keepdims=True)
        visible = self._within(inputs, "kv_lengths", self.keys).mT
        if self.causal:
            visible = visible & np.tri(self.queries, self.keys, dtype=bool)
        logits = np.where(visible, logits, -np.inf)
        top = logits.max(axis=-1, keepdims=True)
        weights = np.exp(logits - top)
        total = weights.sum(axis=-1, keepdims=True)
        p = weights / total * self._within(inputs, "q_lengths", self.queries)
        error = UNIT_ROUNDOFF["fp32"] * math.sqrt(self.head_size) * (magnitude + 1)
        return p, (top + np.log(total))[..., 0], error

    def _result(self, values: Array, variance: Array, defined: Array) -> Expected:
        return Expected(values, SLACK * np.sqrt(variance + rounding_error(values, self.dtype) ** 2), defined)

    def _shared(self, values: Array, variance: Array, defined: Array) -> Expected:
        """The sum over the heads that share a key head. A kernel may round each head's part first."""
        grouped = self.batch, self.kv_heads or self.heads, -1, *values.shape[2:]
        variance = variance + rounding_error(values, self.dtype) ** 2
        return self._result(values.reshape(grouped).sum(2), variance.reshape(grouped).sum(2), defined)

    def _per_head(self, shared: Array) -> Array:
        return np.repeat(shared, self.heads // shared.shape[1], axis=1)

    def _scale(self) -> float:
        return 1 / math.sqrt(self.head_size) if self.scale is None else self.scale

    def _lengths(self, rng: np.random.Generator) -> dict[str, Array]:
        if not self.padded:
            return {}
        # The first sequence is whole and the others are not.
        longest = {"q_lengths": self.queries, "kv_lengths": self.keys}
        return {name: np.array([n, *rng.integers(1, n, self.batch - 1)]) for name, n in longest.items()}

    def _within(self, inputs: Arrays, lengths: str, most: int) -> Array:
        """Which positions are not padding, shaped like a tensor's rows."""
        mask: Array = np.arange(most)[:, None] < inputs.get(lengths, np.array([most]))[:, None, None, None]
        return mask
