"""A wrong call raises a clear exception. None of these reaches the GPU, so the addresses are made up."""

import inspect
import itertools
import pickle

import numpy as np
import pytest

from gpuvendor.kernels.suite.case import Tensor
from gpuvendor.kernels.suite.memory import Capsule

CPU = 1


@pytest.fixture
def t(kernels):
    capsules, addresses = [], itertools.count(1 << 32, 1 << 32)

    def describe(*shape, dtype="fp16", order=(), shift=0, device_type=kernels._native.DEVICE_TYPE, device=0):
        capsules.append(Capsule(Tensor(shape, dtype, order), next(addresses) + shift, device_type, device))
        return capsules[-1].handle

    return describe


def gather(kernels, t, **changes):
    kernels.gather(**{"table": t(9, 4), "index": t(5, dtype="i64"), "out": t(5, 4)} | changes)


def conv(kernels, t, **changes):
    kernels.conv_forward(**{"x": t(2, 4, 8, 8), "w": t(6, 4, 3, 3), "y": t(2, 6, 6, 6)} | changes)


def sdpa(kernels, t, **changes):
    kernels.sdpa_forward(**{name: t(2, 4, 16, 32) for name in ("q", "k", "v", "out")} | changes)


@pytest.mark.parametrize(
    ("call", "changes", "error", "message"),
    [
        (gather, lambda t: {"out": t(5, 3)}, ValueError, "out has shape (5, 3); expected (5, 4)"),
        (
            gather,
            lambda t: {"out": t(5, 4, dtype="fp32")},
            TypeError,
            "out has dtype float32; expected float16",
        ),
        (gather, lambda t: {"index": t(5)}, TypeError, "index has dtype float16; expected int32 or int64"),
        (gather, lambda t: {"table": t(9, 4, order=(1, 0))}, ValueError, "table must be contiguous"),
        (gather, lambda t: {"table": t(9, 4, shift=1)}, ValueError, "table is not aligned"),
        (gather, lambda t: {"table": t(0, 4)}, IndexError, "no rows"),
        (gather, lambda t: {"out": t(5, 4, device=1)}, ValueError, "out is on GPU 1 but table is on GPU 0"),
        (gather, lambda t: {"out": t(5, 4, device_type=CPU)}, ValueError, "out is on the CPU"),
        (gather, lambda t: {"index": np.arange(5)}, ValueError, "index is on the CPU"),
        (gather, lambda t: {"index": [0, 1]}, TypeError, "index must be a GPU tensor"),
        (gather, lambda t: dict.fromkeys(["table", "out"], t(5, 4)), ValueError, "share memory"),
        (gather, lambda t: {"stream": "main"}, TypeError, "stream must be a stream"),
        (conv, lambda t: {"padding": 1}, ValueError, "y has shape (2, 6, 6, 6); expected (2, 6, 8, 8)"),
        (conv, lambda t: {"stride": 0}, ValueError, "must be positive"),
        (conv, lambda t: {"stride": (1, 1, 1)}, ValueError, "stride must be an integer or 2 of them"),
        (conv, lambda t: {"dilation": 5}, ValueError, "the filter spans 11"),
        (conv, lambda t: {"groups": 4}, ValueError, "must divide the 6 filters"),
        (conv, lambda t: {"w": t(6, 3, 3, 3)}, ValueError, "x has 4 channels"),
        (conv, lambda t: {"x": t(2, 4, 8)}, ValueError, "expected (N, C, H, W)"),
        (conv, lambda t: {"x": t(2, 4, 8, 8, order=(0, 2, 3, 1))}, ValueError, "all channels-last"),
        (sdpa, lambda t: {"q": t(2, 4, 16, 32, dtype="fp32")}, TypeError, "expected float16 or bfloat16"),
        (sdpa, lambda t: {"k": t(2, 3, 16, 32)}, ValueError, "must divide the 4 heads of q"),
        (sdpa, lambda t: {"v": t(2, 4, 17, 32)}, ValueError, "v has shape (2, 4, 17, 32)"),
        (sdpa, lambda t: {"k": t(2, 4, 16, 32, order=(0, 1, 3, 2))}, ValueError, "the last must be 1"),
        (sdpa, lambda t: {"q": t(2, 4, 16, 32, shift=2)}, ValueError, "16-byte boundary"),
        (sdpa, lambda t: {"lse": t(2, 4, 16)}, TypeError, "lse has dtype float16; expected float32"),
        (sdpa, lambda t: {"bias": t(2, 4, 16, 15)}, ValueError, "bias has shape"),
        (sdpa, lambda t: {"q_lengths": t(2, dtype="i32")}, ValueError, "must be given together"),
        (sdpa, lambda t: {"scale": float("nan")}, ValueError, "scale must be finite"),
    ],
)
def test_a_wrong_call_says_what_is_wrong(kernels, t, call, changes, error, message):
    with pytest.raises(error) as raised:
        call(kernels, t, **changes(t))
    assert message in str(raised.value)


@pytest.mark.parametrize(
    ("args", "keywords", "message"),
    [
        ((1, 2), {}, "missing 1 required positional argument: 'out'"),
        ((1, 2, 3, 4), {}, "takes 3 positional arguments but 4 were given"),
        ((1, 2, 3), {"index": 2}, "multiple values for argument 'index'"),
        ((1, 2, 3), {"causal": True}, "unexpected keyword argument 'causal'"),
    ],
)
def test_arguments_that_do_not_fit_the_signature(kernels, args, keywords, message):
    with pytest.raises(TypeError, match=message):
        kernels.gather(*args, **keywords)


def test_a_keyword_made_at_run_time_is_found(kernels, t):
    with pytest.raises(ValueError, match="groups is 4"):
        conv(kernels, t, **{"".join(["gro", "ups"]): 4})


def test_a_native_function_shows_its_declaration(kernels):
    assert (
        str(inspect.signature(kernels.scatter)) == "(table, index, values, *, accumulate=False, stream=None)"
    )
    assert kernels.scatter.__doc__.startswith("table[index[i]] = values[i]")
    assert pickle.loads(pickle.dumps(kernels.scatter)) is kernels.scatter


def test_a_parameter_that_no_native_code_reads_is_refused(kernels):
    def gather(tabel):
        pass

    with pytest.raises(ValueError, match="no native code reads gather's tabel"):
        kernels._binding._bound(gather, "indexing")
