from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle
from typing import Any, Literal

from gpuvendor.kernels.suite.case import words
from gpuvendor.kernels.suite.draw import ELEMENT_EDGE, Draw, past
from gpuvendor.kernels.suite.precision import HALVES
from gpuvendor.kernels.suite.sdpa.case import Bias, Logits, Operation, Sdpa

KIND = Sdpa
LAUNCHES, QUERIES = 200, 7000  # cuDNN compiles a kernel for most launches, and none for a query

# Attention kernels tile by 64 or 128, and some take two tiles at a time.
_TILE_EDGES = (32, 63, 64, 65, 127, 128, 129, 191, 192, 193, 255, 256, 257)
_PASSES: tuple[Operation, ...] = ("fwd", "bwd")


def draw(draw: Draw) -> Sdpa:
    operations: dict[Operation, int] = {"fwd": 4, "infer": 2, "bwd": 4}
    dtypes: dict[Literal["bf16", "fp16", "fp8"], int] = {"bf16": 5, "fp16": 4, "fp8": 1}
    logits: dict[Logits, int] = {"normal": 10, "neg": 6, "pos": 2, "x10": 2}
    biases: dict[Bias, int] = {"nobias": 24, "bias": 1, "sharedbias": 1, "batchbias": 1, "headbias": 1}
    operation, dtype = draw.pick(operations), draw.pick(dtypes)
    step = 16 if dtype == "fp8" else 8  # elements in the 16 bytes to which rows are aligned
    keys = draw.size(1 << 17 if draw.support else 640)
    queries = draw.choices(
        (keys, draw.size(keys), draw.size(4 * keys), 1), (4, 3, 2, 1 + 3 * (operation == "infer"))
    )[0]
    kv_heads, group = draw.pick({1: 2, 2: 3, 3: 2, 8: 1}), draw.pick({1: 6, 2: 2, 4: 1, 7: 1})
    head_size = draw.choices((64, 128, 192, 256, draw.size(256, step)), (3, 4, 1, 1, 4))[0]
    if dtype == "fp8" and draw.chance(0.5):
        head_size = 128  # the one size that every fp8 kernel has
    mask = draw.pick({"none": 4, "causal": 3, "bottom_right": 2})
    paged = operation != "bwd" and draw.chance(0.2)
    padded = paged or draw.chance(0.4)
    ragged = padded and draw.chance(0.4)
    return Sdpa(
        operation=operation,
        dtype=dtype,
        logits="normal" if dtype == "fp8" or draw.support else draw.pick(logits),
        causal=mask != "none",
        bottom_right=mask == "bottom_right",
        bias="nobias" if dtype == "fp8" else draw.pick(biases),
        padded=padded,
        empty=padded and not draw.support and draw.chance(0.15),
        ragged=ragged,
        batch=draw.size(128) if draw.support else draw.pick({1: 2, 2: 4, 3: 2, 5: 1}),
        heads=kv_heads * group,
        kv_heads=kv_heads if group > 1 else 0,
        head_size=head_size,
        value_size=draw.choice((64, 128, draw.size(256, step))) if draw.chance(0.25) else 0,
        queries=queries,
        keys=keys,
        window=draw.size(keys) if draw.chance(0.05 if mask == "none" else 0.35) else 0,
        page=draw.pick({1: 1, 8: 1, 16: 3, 32: 2, 64: 2, 128: 2, 256: 1}) if paged else 0,
        scale=draw.choice((0.03, 0.3)) if dtype != "fp8" and draw.chance(0.1) else None,
        deterministic=operation == "bwd" and draw.chance(0.15),
        support=draw.support,
        **_layouts(draw, operation, step, ragged),
    )


def _layouts(draw: Draw, operation: Operation, step: int, ragged: bool) -> dict[str, Any]:
    def layout(row: str) -> str:
        order = (
            "bsh" if ragged else draw.pick({"bhs": 4, "bsh": 4, "sbh": 2, "hbs": 1, "hsb": 0.5, "shb": 0.5})
        )
        gaps = {
            "h": draw.choice((1, 8)),
            "s": 0 if ragged else draw.choice((1, 64)),
            "d": step * draw.randint(1, 8),
        }
        return "".join(axis + str((draw.chance(0.12) and gaps.get(axis)) or "") for axis in order + row)

    layouts = {"layout": layout("d")}
    if operation != "infer" and draw.chance(0.2):
        layouts["lse_layout"] = layout("")
    if draw.chance(0.3):
        own = ("k", "v", "out", *(("dout", "dq", "dk", "dv") if operation == "bwd" and not ragged else ()))
        layouts |= {f"{name}_layout": layout("d") for name in own if draw.chance(0.4)}
    return layouts


def huge() -> Iterator[Sdpa]:
    long = Sdpa(
        batch=1, heads=3, head_size=128, queries=384, keys=64, repeat=past(ELEMENT_EDGE, 3 * 384 * 128)
    )
    yield from (replace(long, operation=operation) for operation in _PASSES)
    yield replace(long, operation="infer", queries=1, keys=384)
    yield replace(long, operation="bwd", queries=64, keys=384)


def label(case: Sdpa) -> str:
    kind = words(
        case.operation,
        case.dtype,
        case.logits != "normal" and case.logits,
        case.causal and "causal",
        case.bias != "nobias" and case.bias,
        case.padded and "padded",
        case.layout != "bhsd" and case.layout,
        case.scale is not None and "scaled",
        case.deterministic and "det",
    )
    unequal = case.kv_heads and f"kv{case.kv_heads}", case.value_size and f"v{case.value_size}"
    lengths = f"s{case.keys}" if case.queries == case.keys else f"q{case.queries}k{case.keys}"
    return f"sdpa/{kind}/{words(f'b{case.batch}h{case.heads}d{case.head_size}', *unequal)}/{lengths}"


def smoke() -> Iterator[Sdpa]:
    for operation in _PASSES:
        yield from (replace(case, operation=operation) for case in _attention())
    yield Sdpa(operation="infer", queries=100, keys=100, causal=True)
    yield Sdpa(operation="infer", queries=1, keys=300, heads=8, kv_heads=2, head_size=128, dtype="fp16")
    yield Sdpa(operation="bwd", queries=384, keys=384, deterministic=True)
    # pytorch#166211, which about one draw in three shows.
    yield Sdpa(operation="bwd", logits="x10", batch=20, head_size=32, queries=4, keys=4, draws=100)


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
    yield Sdpa(heads=8, kv_heads=2, causal=True, layout="bshd", queries=160, keys=160)
    yield Sdpa(dtype="fp16", kv_heads=1, queries=96, keys=130)
    yield Sdpa(bias="bias", queries=128, keys=192)
    yield Sdpa(dtype="fp16", bias="sharedbias", causal=True, queries=72, keys=72)
    yield Sdpa(dtype="fp16", batch=4, padded=True, causal=True, queries=130, keys=130)
    yield Sdpa(batch=1, heads=2, head_size=128, causal=True, queries=1100, keys=1100)
    yield Sdpa(head_size=40, queries=77, keys=77)
    yield Sdpa(head_size=128, value_size=64, queries=128, keys=128)


def perf() -> Iterator[Sdpa]:
    for operation in _PASSES:
        yield Sdpa(operation=operation, batch=4, heads=8, queries=128, keys=128)
        yield Sdpa(
            operation=operation, batch=2, heads=20, head_size=128, queries=2048, keys=2048, causal=True
        )
    decode = Sdpa(operation="infer", batch=8, heads=32, kv_heads=8, head_size=128, queries=1, keys=2048)
    yield replace(decode, dtype="fp16")
