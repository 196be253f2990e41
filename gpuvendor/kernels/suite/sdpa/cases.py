from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle

from gpuvendor.kernels.suite.precision import HALVES
from gpuvendor.kernels.suite.sdpa.case import Sdpa

# Attention kernels tile by 64 or 128, and some take two tiles at a time.
_TILE_EDGES = (32, 63, 64, 65, 127, 128, 129, 191, 192, 193, 255, 256, 257)


def smoke() -> Iterator[Sdpa]:
    for backward in (False, True):
        yield from (replace(case, backward=backward) for case in _attention())
    yield Sdpa(inference=True, queries=100, keys=100, causal=True)
    yield Sdpa(inference=True, queries=1, keys=300, heads=8, kv_heads=2, head_size=128, dtype="fp16")
    yield Sdpa(backward=True, queries=384, keys=384, deterministic=True)
    # pytorch#166211, which about one draw in three shows.
    yield Sdpa(backward=True, logits="x10", batch=20, head_size=32, queries=4, keys=4, draws=100)


def _attention() -> Iterator[Sdpa]:
    # With logits far below zero, a key that a partial tile lets in outweighs all the real ones.
    for length in _TILE_EDGES:
        yield Sdpa(logits="neg", queries=length, keys=length)
    yield Sdpa(logits="neg", dtype="fp16", head_size=128, queries=64, keys=64)
    for queries, keys in ((128, 64), (64, 128), (100, 192), (256, 320), (1, 129)):
        yield Sdpa(logits="neg", queries=queries, keys=keys)
    for length, dtype in zip((1, 17, 65, 128, 257), cycle(HALVES)):
        yield Sdpa(dtype=dtype, queries=length, keys=length)
    for length, dtype in zip((64, 127, 129, 256), cycle(HALVES)):
        yield Sdpa(dtype=dtype, causal=True, head_size=128, queries=length, keys=length)
    yield Sdpa(logits="neg", causal=True, queries=192, keys=64)
    yield Sdpa(logits="neg", padded=True, queries=192, keys=192)
    yield Sdpa(logits="pos", dtype="fp16", queries=65, keys=65)
    yield Sdpa(logits="x10", dtype="fp16", queries=128, keys=128)
    yield Sdpa(causal=True, queries=72, keys=200)
    yield Sdpa(dtype="fp16", queries=200, keys=72, scale=0.3)
    yield Sdpa(heads=8, kv_heads=2, causal=True, interleaved=True, queries=160, keys=160)
    yield Sdpa(dtype="fp16", kv_heads=1, queries=96, keys=130)
    yield Sdpa(bias="bias", queries=128, keys=192)
    yield Sdpa(dtype="fp16", bias="sharedbias", causal=True, queries=72, keys=72)
    yield Sdpa(dtype="fp16", batch=4, padded=True, causal=True, queries=130, keys=130)
    yield Sdpa(batch=1, heads=2, head_size=128, causal=True, queries=1100, keys=1100)
    yield Sdpa(head_size=40, queries=77, keys=77)
    yield Sdpa(head_size=128, value_size=64, queries=128, keys=128)


def perf() -> Iterator[Sdpa]:
    for backward in (False, True):
        yield Sdpa(backward=backward, batch=4, heads=8, queries=128, keys=128)
        yield Sdpa(backward=backward, batch=2, heads=20, head_size=128, queries=2048, keys=2048, causal=True)
    decode = Sdpa(inference=True, batch=8, heads=32, kv_heads=8, head_size=128, queries=1, keys=2048)
    yield replace(decode, dtype="fp16")
