"""Signatures only: binding.cpp has the bodies."""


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


def _attention(
    *,
    q: object,
    k: object,
    v: object,
    out: object,
    lse: object = None,
    dout: object = None,
    dq: object = None,
    dk: object = None,
    dv: object = None,
    scale: float | None = None,
    causal: bool = False,
    bottom_right: bool = False,
    window: int = 0,
    bias: object = None,
    q_lengths: object = None,
    kv_lengths: object = None,
    page_table: object = None,
    q_offsets: object = None,
    k_offsets: object = None,
    v_offsets: object = None,
    out_offsets: object = None,
    lse_offsets: object = None,
    scales: object = None,
    amax: object = None,
    deterministic: bool = False,
    stream: object = None,
) -> None:
    """For the suite: either pass, with all that cuDNN offers. It is the backward one if `dout` is given.

    With `page_table`, (batch, 1, pages, 1), k and v are (blocks, heads, page size, head size). Offsets,
    (batch + 1,), give the element at which each sequence of a ragged tensor and of its gradient starts.
    fp8 needs `scales` and `amax`: float32 vectors, in the order of the frontend's arguments and results.
    """
