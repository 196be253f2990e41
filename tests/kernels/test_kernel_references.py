"""The references against independent ones, and the tolerances against right and wrong kernels."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import signal, special

from gpuvendor.kernels.suite import registry
from gpuvendor.kernels.suite.conv.case import Conv
from gpuvendor.kernels.suite.indexing.case import Indexing
from gpuvendor.kernels.suite.precision import Expected, rounded
from gpuvendor.kernels.suite.primitives.case import Primitive
from gpuvendor.kernels.suite.sdpa.case import Sdpa

ODD_CONV = Conv(
    batch=2,
    channels=4,
    filters=6,
    groups=2,
    size=(5, 9, 8),
    window=(2, 3, 2),
    stride=(1, 2, 3),
    padding=(1, 0, 2),
    dilation=(2, 1, 3),
)
ATTENTION = [case for case in registry.SMOKE.values() if isinstance(case, Sdpa)]
ATTENTION += [
    Sdpa(operation=operation, queries=33, keys=70, padded=padded, **mask)
    for operation in ("fwd", "bwd")
    for padded in (False, True)
    for mask in (
        {"window": 9},
        {"causal": True, "window": 9},
        {"causal": True, "bottom_right": True, "window": 9},
    )
]


def faults(case, inputs, results):
    return {name: fault for name, e in case.expected(inputs).items() if (fault := e.fault(results[name]))}


def test_conv_forward_is_scipys_correlation():
    inputs = ODD_CONV.inputs(ODD_CONV.generator())
    x = np.pad(inputs["x"], [(0, 0), (0, 0), (1, 1), (0, 0), (2, 2)])
    w = np.zeros((6, 2, 3, 3, 4))
    w[:, :, ::2, :, ::3] = inputs["w"]
    y = ODD_CONV.reference(inputs)
    for n, k in np.ndindex(2, 6):
        full = signal.correlate(x[n, k // 3 * 2 :][:2], w[k], mode="valid", method="direct")[0]
        np.testing.assert_allclose(y[n, k], full[:, ::2, ::3], atol=1e-12)


@pytest.mark.parametrize(("direction", "given", "output"), [("dgrad", "w", "x"), ("wgrad", "x", "w")])
def test_conv_gradients_are_adjoint_to_forward(direction, given, output):
    rng = ODD_CONV.generator()
    t = {name: tensor.normal(rng) for name, tensor in ODD_CONV.tensors().items()}
    y = ODD_CONV.reference({"x": t["x"], "w": t["w"]})
    gradient = replace(ODD_CONV, operation=direction).reference({"y": t["y"], given: t[given]})
    assert np.vdot(gradient, t[output]) == pytest.approx(np.vdot(y, t["y"]), rel=1e-12)


def test_float32_conv_in_tf32_is_rejected():
    case = Conv(dtype="fp32", batch=2, channels=16, filters=32, size=(14, 15), window=(3, 3))
    inputs = case.inputs(case.generator())
    assert not faults(case, inputs, {"y": rounded(case.reference(inputs), "fp32")})
    ten_bits = {name: rounded(values, "fp16") for name, values in inputs.items()}
    assert faults(case, inputs, {"y": case.reference(ten_bits)})


@pytest.mark.parametrize("name", ["q", "k", "v"])
def test_attention_gradients_match_finite_differences(name):
    case = Sdpa(operation="bwd", kv_heads=2, queries=7, keys=9, causal=True, padded=True, bias="bias")
    rng = case.generator()
    inputs = case.inputs(rng)
    step = rng.standard_normal(inputs[name].shape) * 1e-6
    forward = replace(case, operation="fwd")
    up, down = (forward.expected(inputs | {name: inputs[name] + s})["out"].values for s in (step, -step))
    slope = np.vdot(case.expected(inputs)[f"d{name}"].values, step)
    assert slope == pytest.approx(np.vdot(up - down, inputs["dout"]) / 2, rel=1e-6)


def fused_attention(case, inputs, *, extra_keys=0, scale_error=1.0):
    """Attention as a flash kernel computes it: in float32, with each product's operands rounded."""

    def narrow(values):
        return rounded(values, case.dtype).astype(np.float32)

    t = {name: values.astype(np.float32) for name, values in inputs.items()}
    group = case.heads // t["k"].shape[1]
    k, v = (np.repeat(t[name], group, axis=1) for name in "kv")
    scale = np.float32((case.scale or case.head_size**-0.5) * scale_error)
    logits = t["q"] @ k.mT * scale + t.get("bias", np.float32(0))
    query, key = np.ogrid[: case.queries, : case.keys]
    if case.bottom_right:
        lengths = (
            t.get(name, np.array([n])) for name, n in (("q_lengths", case.queries), ("kv_lengths", case.keys))
        )
        shift = -np.subtract(*lengths)[:, None, None, None]
    diagonal = query + (shift if case.bottom_right else 0)
    if case.causal:
        logits = np.where(key > diagonal, -np.inf, logits)
    if case.window:
        logits = np.where(diagonal - key >= case.window, -np.inf, logits)
    if case.padded:
        logits = np.where(key >= t["kv_lengths"][:, None, None, None], -np.inf, logits)
    if not case.backward:
        lse = special.logsumexp(np.pad(logits, [(0, 0)] * 3 + [(0, extra_keys)]), axis=-1)
        return {"out": narrow(narrow(np.exp(logits - lse[..., None])) @ v), "lse": lse}
    p = np.exp(logits - t["lse"][..., None])
    if case.padded:
        p = np.where(query < t["q_lengths"][:, None, None, None], p, 0)
    ds = narrow(p * (t["dout"] @ v.mT - (t["dout"] * t["out"]).sum(axis=-1, keepdims=True)) * scale)
    per_head = {"dk": ds.mT @ t["q"], "dv": narrow(p).mT @ t["dout"]}
    shared = {n: narrow(g).reshape(case.batch, -1, group, *g.shape[2:]).sum(2) for n, g in per_head.items()}
    return {"dq": narrow(ds @ k)} | {name: narrow(values) for name, values in shared.items()}


@pytest.mark.filterwarnings("ignore:invalid value")  # in rows of padding that see no key
@pytest.mark.parametrize("case", ATTENTION, ids=lambda case: case.id)
def test_a_right_attention_kernel_passes(case):
    rng = case.generator()
    for _ in range(case.draws):
        inputs = case.inputs(rng)
        assert not faults(case, inputs, fused_attention(case, inputs))


@pytest.mark.parametrize("operation", ["fwd", "bwd"])
def test_a_scale_off_by_two_percent_fails(operation):
    case = Sdpa(operation=operation, queries=257, keys=257)
    inputs = case.inputs(case.generator())
    assert faults(case, inputs, fused_attention(case, inputs, scale_error=1.02))


@pytest.mark.parametrize("wrong", [{"window": 10}, {"bottom_right": False}])
def test_a_mask_that_is_off_fails(wrong):
    case = Sdpa(queries=33, keys=34, causal=True, bottom_right=True, window=9)
    inputs = case.inputs(case.generator())
    assert faults(case, inputs, fused_attention(replace(case, **wrong), inputs)).keys() == {"out", "lse"}


def test_ragged_tokens_lie_where_their_offsets_say():
    case = Sdpa(batch=3, queries=5, keys=9, padded=True, ragged=True, layout="bshd")
    inputs = case.inputs(case.generator())
    memory = case.stored("k", inputs["k"], inputs).transpose(0, 2, 1, 3).ravel()
    for sequence, length, start in zip(inputs["k"], inputs["kv_lengths"], inputs["k_offsets"], strict=False):
        tokens = sequence.swapaxes(0, 1)[:length].ravel()
        np.testing.assert_array_equal(memory[start : start + tokens.size], tokens)


def test_a_token_lies_in_the_page_that_the_table_gives():
    case = Sdpa(batch=3, queries=1, keys=10, padded=True, page=4)
    inputs = case.inputs(case.generator())
    blocks = case.stored("v", inputs["v"], inputs)
    for sequence, token in np.ndindex(3, 10):
        block = inputs["page_table"][sequence, 0, token // 4, 0]
        np.testing.assert_array_equal(blocks[block, :, token % 4], inputs["v"][sequence, :, token])


def test_a_layout_gives_the_strides_of_a_packed_qkv_tensor_and_of_token_major_statistics():
    tensors = Sdpa(queries=10, keys=10, layout="bsh8d", lse_layout="bsh").tensors()
    assert tensors["q"].strides == (10 * 3 * 4 * 64, 64, 3 * 4 * 64, 1)
    assert tensors["lse"].strides == (10 * 4, 1, 4)


@pytest.mark.parametrize(
    ("operation", "whole"),
    [
        ("negate", np.negative),
        ("sort", np.sort),
        ("select", lambda x: x[x != 0]),
        ("inclusive_scan", np.cumsum),
        ("exclusive_scan", lambda x: np.cumsum(x) - x + 7),
        ("reduce", lambda x: np.full(5, x.sum() + 7)),
    ],
)
def test_the_copies_of_a_primitive_make_up_the_result_for_the_whole(operation, whole):
    case = Primitive(operation=operation, count=101, repeat=5, duplicates=True)
    inputs = case.inputs(case.generator())
    parts = [each["y"] for each in case.expected_copies(inputs, range(5))]
    joined = np.concatenate([part.values[np.broadcast_to(part.defined, part.values.shape)] for part in parts])
    np.testing.assert_array_equal(joined, whole(np.tile(inputs["x"], 5)))


def test_one_key_past_the_end_fails_with_negative_logits():
    case = Sdpa(logits="neg", queries=257, keys=257)
    inputs = case.inputs(case.generator())
    assert faults(case, inputs, fused_attention(case, inputs, extra_keys=1)).keys() == {"out", "lse"}


def test_sums_kept_in_bfloat16_fail():
    case = Indexing(operation="accumulate", dtype="bf16", pattern="runs", rows=5, count=160, width=8)
    inputs = case.inputs(case.generator())
    wide, narrow = inputs["table"].astype(np.float32), inputs["table"].copy()
    for row, values in zip(inputs["index"], inputs["rows"], strict=True):
        wide[row] += values.astype(np.float32)
        narrow[row] = rounded(narrow[row] + values, "bf16")
    assert not faults(case, inputs, {"table": rounded(wide, "bf16")})
    assert faults(case, inputs, {"table": narrow})


def test_the_last_assignment_wins():
    case = Indexing(operation="assign", rows=3, count=3, width=1)
    inputs = {"table": np.zeros((3, 1)), "index": np.array([2, 0, -1]), "rows": np.array([[1.0], [2], [3]])}
    assert case.expected(inputs)["table"].values.ravel().tolist() == [2, 0, 3]


def test_nan_fails_under_any_tolerance():
    assert "is NaN at (1,)" in Expected(np.zeros(2), np.inf).fault(np.array([0, np.nan]))
    assert Expected(np.zeros(2), 0, np.array([True, False])).fault(np.array([0, np.nan])) is None
