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
