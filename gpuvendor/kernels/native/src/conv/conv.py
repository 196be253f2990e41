"""Signatures only: binding.cpp has the bodies."""

from collections.abc import Sequence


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


def _conv_graph(
    *,
    x: object = None,
    w: object = None,
    y: object = None,
    dx: object = None,
    dw: object = None,
    dy: object = None,
    bias: object = None,
    relu: bool = False,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    groups: int = 1,
    deterministic: bool = False,
    tf32: bool = False,
    stream: object = None,
) -> None:
    """For the suite: whichever of the three takes these tensors, through the frontend's graph API.

    The forward pass can add `bias`, (K,), and then apply a ReLU.
    """
