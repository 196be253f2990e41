"""Convolution, attention and indexing kernels for any GPU tensor that supports DLPack.

Every function writes into tensors that the caller provides, and returns without waiting for the GPU. It runs
on `stream` (a stream object or its address), by default the current stream of the tensors' library.
A wrong dtype raises TypeError; a wrong shape, stride or device ValueError; and a valid call for which this
build has no kernel UnsupportedError.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from . import _libraries  # noqa: F401  (must come before _native)
from ._native import UnsupportedError
from ._native import check_indices as _check_indices
from ._native import conv as _conv
from ._native import indexing as _indexing
from ._native import sdpa as _sdpa

__all__ = [
    "UnsupportedError",
    "check_indices",
    "conv_backward_data",
    "conv_backward_weight",
    "conv_forward",
    "gather",
    "pins",
    "scatter",
    "sdpa_backward",
    "sdpa_forward",
]

# ConvProblem::Slot and IndexingProblem::Kind.
_X, _W, _Y = range(3)
_GATHER, _ASSIGN, _ACCUMULATE = range(3)


def conv_forward(
    x: object,
    w: object,
    y: object,
    *,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    groups: int = 1,
    deterministic: bool = False,
    tf32: bool = False,
    stream: object = None,
) -> None:
    """Write the cross-correlation of x (N, C, [D,] H, W) with w (K, C / groups, ...) into y.

    The three tensors are all contiguous or all channels-last. `tf32` lets float32 use tensor cores.
    """
    _conv(x, w, y, _Y, stride, padding, dilation, groups, deterministic, tf32, stream)


def conv_backward_data(
    dy: object,
    w: object,
    dx: object,
    *,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    groups: int = 1,
    deterministic: bool = False,
    tf32: bool = False,
    stream: object = None,
) -> None:
    """Write the gradient of `conv_forward` with respect to x into dx."""
    _conv(dx, w, dy, _X, stride, padding, dilation, groups, deterministic, tf32, stream)


def conv_backward_weight(
    dy: object,
    x: object,
    dw: object,
    *,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    groups: int = 1,
    deterministic: bool = False,
    tf32: bool = False,
    stream: object = None,
) -> None:
    """Write the gradient of `conv_forward` with respect to w into dw."""
    _conv(x, dw, dy, _W, stride, padding, dilation, groups, deterministic, tf32, stream)


def sdpa_forward(
    q: object,
    k: object,
    v: object,
    out: object,
    lse: object = None,
    *,
    scale: float | None = None,
    causal: bool = False,
    bias: object = None,
    q_lengths: object = None,
    kv_lengths: object = None,
    stream: object = None,
) -> None:
    """Write softmax(scale * q @ k.T + bias) @ v into out; all are (batch, heads, length, head size).

    k and v may have fewer heads than q. `lse`, float32 (batch, heads, queries), receives each row's
    log-sum-exp, which the backward pass needs. With `causal`, query i sees keys 0 to i. The two lengths,
    int32 (batch,), mask the padding at the end of each sequence.
    """
    _sdpa(
        q,
        k,
        v,
        out,
        lse,
        bias,
        q_lengths,
        kv_lengths,
        None,
        None,
        None,
        None,
        False,
        scale,
        causal,
        False,
        stream,
    )


def sdpa_backward(
    dout: object,
    q: object,
    k: object,
    v: object,
    out: object,
    lse: object,
    dq: object,
    dk: object,
    dv: object,
    *,
    scale: float | None = None,
    causal: bool = False,
    bias: object = None,
    q_lengths: object = None,
    kv_lengths: object = None,
    deterministic: bool = False,
    stream: object = None,
) -> None:
    """Write the gradients of `sdpa_forward` into dq, dk and dv, given its `out`, `lse` and options."""
    _sdpa(
        q,
        k,
        v,
        out,
        lse,
        bias,
        q_lengths,
        kv_lengths,
        dout,
        dq,
        dk,
        dv,
        True,
        scale,
        causal,
        deterministic,
        stream,
    )


def gather(table: object, index: object, out: object, *, stream: object = None) -> None:
    """out[i] = table[index[i]]. An index out of range gives a row of zeros; see `check_indices`."""
    _indexing(table, index, out, _GATHER, stream)


def scatter(
    table: object, index: object, values: object, *, accumulate: bool = False, stream: object = None
) -> None:
    """table[index[i]] = values[i], where the last i wins; or +=, summed in float32 in a fixed order.

    If any index is out of range, the table is left as it was; see `check_indices`.
    """
    _indexing(table, index, values, _ACCUMULATE if accumulate else _ASSIGN, stream)


def check_indices() -> None:
    """Wait for the current GPU, and raise IndexError if a gather or scatter met an index out of range.

    Without this call, the error comes from the first gather or scatter after the faulty one has run.
    """
    _check_indices()


def pins() -> Any:
    """The pins that this wheel was built against, as gpuvendor recorded them."""
    path = Path(__file__).with_name("pins.json")
    return json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}
