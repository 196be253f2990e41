"""On a GPU: the plan cache, the fallback list, and shapes that the smoke cases do not hold."""

import random
from contextlib import closing, contextmanager
from dataclasses import replace

import pytest

from gpuvendor.kernels.suite.conv.case import Conv
from gpuvendor.kernels.suite.indexing.case import Indexing
from gpuvendor.kernels.suite.staged import Staged

PLAN_CACHE_CAPACITY = 1024


def conv(batch):
    """Each test takes a batch of its own, since plans outlive it."""
    return Conv(batch=batch, channels=16, filters=16, size=(11, 13), window=(3, 3), padding=(1, 1))


def check(gpu, case):
    """Check a case, and return what it added to the planner's counters."""
    before = gpu._native.counters()
    with closing(Staged(gpu, case)) as staged:
        assert staged.check() is None, case.id
    return {name: count - before[name] for name, count in gpu._native.counters().items()}


@contextmanager
def knob(gpu, name):
    gpu._native.set_knob(name, True)
    try:
        yield
    finally:
        gpu._native.set_knob(name, False)


@pytest.fixture
def cudnn(gpu):
    with knob(gpu, "replan"):
        check(gpu, conv(1))
    if gpu._native.newest_plan()["engine"].startswith("implicit-gemm"):
        pytest.skip("this build has the portable convolution, which has no fallback list")
    return gpu


def test_the_fallback_list_is_not_made_while_the_heuristic_serves(cudnn):
    assert check(cudnn, conv(3))["fallback_lists"] == 0
    assert not cudnn._native.newest_plan()["from_fallback"]


@pytest.mark.parametrize("direction", ["fwd", "dgrad", "wgrad"])
def test_the_fallback_is_reached_when_the_heuristics_plans_fail(cudnn, direction):
    with knob(cudnn, "reject_heuristic"):
        assert check(cudnn, replace(conv(4), operation=direction))["fallback_lists"] == 1
    assert cudnn._native.newest_plan()["from_fallback"]


def test_the_cache_key_separates_all_that_matters(gpu):
    base = conv(5)
    variants = [
        base,
        replace(base, offset=1),
        replace(base, offset=4),
        replace(base, layout="channels_first"),
        replace(base, dtype="bf16"),
        replace(base, deterministic=True),
        replace(base, operation="dgrad"),
        replace(base, padding=(2, 2), dilation=(2, 2)),  # the very same tensors
    ]
    assert [check(gpu, case)["plans"] for case in variants] == [1] * len(variants)
    for case in variants:
        assert set(check(gpu, case).values()) == {0}  # no plan, and no allocation


def test_the_least_recently_used_plan_goes_first(gpu):
    kept, dropped, *others = (Indexing(rows=n + 1, count=3, width=7) for n in range(PLAN_CACHE_CAPACITY + 1))
    for case in (kept, dropped, kept, *others):
        with closing(Staged(gpu, case)) as staged:
            staged.buffers["index"].reset(case.index(case.generator()))
            staged.launch()
    assert check(gpu, kept)["plans"] == 0
    assert check(gpu, dropped)["plans"] == 1


@pytest.mark.parametrize("operation", ["gather", "assign", "accumulate"])
def test_indexing_at_random_shapes(gpu, operation):
    rng = random.Random(operation)
    for _ in range(60):
        width = rng.choice([1, 2, 3, 4, 8, 20, 33, 64, 136, 520])
        case = Indexing(
            operation=operation,
            dtype=rng.choice(["fp32", "fp16", "bf16"]),
            index_dtype=rng.choice(["i32", "i64"]),
            pattern=rng.choice(["uniform", "zipf", "runs", "negative"]),
            rows=int((200_000 / width) ** rng.random()),
            count=int((400_000 / width) ** rng.random() ** 0.5),
            width=width,
            deterministic=True,
            offset=rng.choice([0, 0, 0, 1, 2]),
        )
        check(gpu, case)
