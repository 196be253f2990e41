"""Attention in float64.

The tolerance of each element follows the roundings that any fused kernel makes: the probabilities and their
gradients go to the tensors' type before a matrix product, and the backward pass reads a rounded output.
"""

import math
from dataclasses import dataclass

import numpy as np

from gpuvendor.kernels.suite import precision
from gpuvendor.kernels.suite.case import Arrays
from gpuvendor.kernels.suite.precision import SLACK, UNIT_ROUNDOFF, Array, Dtype, Expected
from gpuvendor.kernels.suite.sdpa.storage import FP8_SCALES


@dataclass(frozen=True)
class Reference:
    dtype: Dtype
    scale: float
    causal: bool
    bottom_right: bool
    window: int

    def rounded(self, name: str, values: Array) -> Array:
        return precision.rounded(values * self._factor(name), self.dtype) / self._factor(name)

    def forward(self, inputs: Arrays) -> dict[str, Expected]:
        p, p_error, lse = self._softmax(inputs)
        v = _per_head(inputs, "v")
        return {"out": self._result("out", p @ v, p_error**2 @ v**2, _real(inputs, "q")), "lse": lse}

    def backward(self, inputs: Arrays) -> dict[str, Expected]:
        p, p_error, _ = self._softmax(inputs)
        q, dout = inputs["q"] * self.scale, inputs["dout"]
        k, v = _per_head(inputs, "k") * self.scale, _per_head(inputs, "v")
        out = p @ v
        centred = dout @ v.mT - (dout * out).sum(axis=-1, keepdims=True)
        ds = p * centred
        # The rounding of `out` moves a whole row of `centred` by one amount.
        row_variance = ((dout * self._error("out", out)) ** 2).sum(axis=-1, keepdims=True)
        # A kernel may apply the scale before it rounds, and so underflow sooner.
        ds_variance = (self._error("dp", ds * self.scale) / self.scale) ** 2 + (p_error * centred) ** 2
        dq_variance = ds_variance @ k**2 + row_variance * (p @ k) ** 2
        return {
            "dq": self._result("dq", ds @ k, dq_variance, _real(inputs, "q")),
            "dk": self._shared("dk", ds.mT @ q, (ds_variance + row_variance * p**2).mT @ q**2, inputs),
            "dv": self._shared("dv", p.mT @ dout, p_error.mT**2 @ dout**2, inputs),
        }

    def _softmax(self, inputs: Arrays) -> tuple[Array, Array, Expected]:
        """The probabilities, their error, and each row's log-sum-exp."""
        q, k = inputs["q"] * self.scale, _per_head(inputs, "k")
        real = _real(inputs, "q")
        # A row of padding sees every key, so that it has a softmax at all; it is then left out.
        logits = np.where(self._visible(inputs) | ~real, q @ k.mT + inputs.get("bias", 0), -np.inf)
        top = logits.max(axis=-1, keepdims=True)
        weights = np.exp(logits - top)
        total = weights.sum(axis=-1, keepdims=True)
        p = weights / total * real
        magnitude = (np.abs(q) @ np.abs(k).mT).max(axis=-1, keepdims=True)
        logit_error = UNIT_ROUNDOFF["fp32"] * math.sqrt(q.shape[-1]) * (magnitude + 1)
        p_error = self._error("p", p) + p * logit_error
        # A kernel may add up the probabilities after it has rounded them.
        lse_error = np.sqrt((p_error**2).sum(axis=-1)) + logit_error[..., 0]
        return p, p_error, Expected((top + np.log(total))[..., 0], SLACK * lse_error, real[..., 0])

    def _visible(self, inputs: Arrays) -> Array:
        query, key = np.ogrid[: inputs["q"].shape[2], : inputs["k"].shape[2]]
        diagonal = query + (_lengths(inputs, "k") - _lengths(inputs, "q") if self.bottom_right else 0)
        visible: Array = key < _lengths(inputs, "k")
        if self.causal:
            visible = visible & (key <= diagonal)
        return visible & (key > diagonal - self.window) if self.window else visible

    def _factor(self, name: str) -> float:
        return FP8_SCALES[name] if self.dtype == "fp8" else 1

    def _error(self, name: str, values: Array) -> Array:
        return precision.rounding_error(values * self._factor(name), self.dtype) / self._factor(name)

    def _result(self, name: str, values: Array, variance: Array, defined: Array) -> Expected:
        return Expected(values, SLACK * np.sqrt(variance + self._error(name, values) ** 2), defined)

    def _shared(self, name: str, values: Array, variance: Array, inputs: Arrays) -> Expected:
        """The sum over the heads that share a key head. A kernel may round each head's part first."""
        grouped = *inputs["k"].shape[:2], -1, *values.shape[2:]
        variance = variance + self._error(name, values) ** 2
        return self._result(
            name, values.reshape(grouped).sum(2), variance.reshape(grouped).sum(2), _real(inputs, "k")
        )


def _per_head(inputs: Arrays, name: str) -> Array:
    return np.repeat(inputs[name], inputs["q"].shape[1] // inputs[name].shape[1], axis=1)


def _lengths(inputs: Arrays, name: str) -> Array:
    whole = np.array([inputs[name].shape[2]])
    return inputs.get("q_lengths" if name == "q" else "kv_lengths", whole)[:, None, None, None]


def _real(inputs: Arrays, name: str) -> Array:
    """Which positions are not padding, shaped like a tensor's rows."""
    mask: Array = np.arange(inputs[name].shape[2])[:, None] < _lengths(inputs, name)
    return mask
