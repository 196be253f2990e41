"""Times the built-in kernels beside PyTorch, in one process on one GPU.

    python benchmarks/kernels.py [indexing] [host] [planning] [dense]

It needs PyTorch and an installed `gpuvendor_kernels` (`gpuvendor build --wheel`), and prints Markdown tables.
Every kernel is compared with PyTorch's result before it is timed.
"""

import argparse
import random
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from itertools import chain
from typing import Any, TypeAlias

import gpuvendor_kernels as kernels
import torch
from gpuvendor_kernels import _native
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

Call: TypeAlias = Callable[[], object]
Pairs: TypeAlias = Iterator[tuple[str, Call, Call, torch.Tensor]]  # a name, ours, PyTorch's, and our output

DEVICE_ROUNDS = 21
DENSE_ROUNDS = 101  # these ratios are judged to 3%, of as little as 10 us
HOST_ROUNDS = 41
HOST_CALLS = 100  # a round; far below the depth of the launch queue, so that the host never waits
FLUSH_BYTES = 256 << 20
HEAD_START_CYCLES = 2_000_000  # the GPU idles this long while the host queues the timed call
NEW_SHAPES = 60  # for each way of planning
# The distribution, the table's rows, the indices and the width.
INDEXING_SHAPES = (
    ("permutation", 1 << 20, 1 << 20, 128),
    ("uniform", 1 << 16, 1 << 20, 128),
    ("zipf", 1 << 17, 1 << 20, 128),
    ("uniform", 32, 1 << 20, 64),
    ("uniform", 1 << 16, 1 << 22, 1),
    ("uniform", 50257, 16384, 4096),
)
DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16}


@cache
def flush_buffer() -> torch.Tensor:
    return torch.zeros(FLUSH_BYTES // 4, device="cuda")


def in_turn(calls: Sequence[Call], rounds: int, measure: Callable[[Call], float]) -> list[float]:
    """The mean of the middle half of each call's measurements, taken in a shuffled order every round.

    A small kernel's time depends by a few percent on what ran before it, so a fixed order or a median would
    make a kernel differ from itself.
    """
    samples: list[list[float]] = [[] for _ in calls]
    order = list(zip(calls, samples, strict=True))
    for _ in range(rounds + 1):
        for call, sample in random.sample(order, len(order)):
            sample.append(measure(call))
    return [statistics.fmean(sorted(sample[1:])[rounds // 4 : rounds - rounds // 4]) for sample in samples]


def device_us(*calls: Call, rounds: int = DEVICE_ROUNDS) -> list[float]:
    def measure(call: Call) -> float:
        start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        flush_buffer().sum()
        torch.cuda._sleep(HEAD_START_CYCLES)
        start.record()
        call()
        stop.record()
        stop.synchronize()
        return float(start.elapsed_time(stop)) * 1e3

    return in_turn(calls, rounds, measure)


def seconds_of(call: Call, repeats: int = 1) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    return (time.perf_counter() - start) / repeats


def host_us(*calls: Call) -> list[float]:
    return in_turn(calls, HOST_ROUNDS, lambda call: seconds_of(call, HOST_CALLS) * 1e6)


@contextmanager
def knob(name: Any) -> Iterator[None]:
    _native.set_knob(name, True)
    try:
        yield
    finally:
        _native.set_knob(name, False)


def require_close(ours: torch.Tensor, theirs: torch.Tensor) -> None:
    error = float((ours.float() - theirs.float()).norm() / theirs.float().norm())
    if not error < 4 * max(torch.finfo(ours.dtype).eps, 1e-5):
        raise SystemExit(f"a result differs from PyTorch's by {error:.2g} of its norm")


def table(title: str, header: str, rows: Sequence[Sequence[object]]) -> None:
    print(f"\n## {title}\n\n| {header} |\n{'|---' * len(rows[0])}|")
    for row in rows:
        cells = (
            f"{c:.{0 if c >= 100 else 1 if c >= 10 else 2}f}" if isinstance(c, float) else c for c in row
        )
        print("|", " | ".join(map(str, cells)), "|", flush=True)


def normal(*shape: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
    return torch.randn(shape, dtype=dtype, device="cuda")


def channels_last(*shape: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
    return normal(*shape, dtype=dtype).contiguous(memory_format=torch.channels_last)


def draw_index(distribution: str, rows: int, count: int) -> torch.Tensor:
    if distribution == "permutation":
        return torch.randperm(rows, device="cuda")
    if distribution == "zipf":
        return torch.multinomial(1 / torch.arange(1.0, rows + 1, device="cuda"), count, replacement=True)
    return torch.randint(rows, (count,), device="cuda")


def indexing() -> None:
    source = normal(1 << 28)
    (copy,) = device_us(partial(torch.empty_like(source).copy_, source))
    bytes_per_us = 2 * source.nbytes / copy
    sums, gathers, speedups = [], [], []
    for distribution, rows, count, width in INDEXING_SHAPES:
        index = draw_index(distribution, rows, count)
        for name, dtype in DTYPES.items():
            label = f"{distribution} {rows}, {count}, {width}", name
            weights, values = normal(rows, width, dtype=dtype), normal(count, width, dtype=dtype)
            # The floor moves the indices, the listed rows and each row of the table that is hit, once.
            listed, hit = index.nbytes + values.nbytes, index.unique().numel() * weights[0].nbytes

            expected = weights.double().index_add_(0, index, values.double())
            accumulate = partial(kernels.scatter, weights, index, values, accumulate=True)
            accumulate()
            require_close(weights, expected)
            backward = partial(torch.ops.aten.embedding_dense_backward, values, index, rows, -1, False)
            ours, embedding = device_us(accumulate, backward)
            (put,) = device_us(partial(weights.index_put_, (index,), values, accumulate=True), rounds=5)
            speedups.append(min(put, embedding) / ours)
            floor = (listed + 2 * hit) / bytes_per_us
            sums.append([*label, ours, put, embedding, speedups[-1], ours / floor])

            gather = partial(kernels.gather, weights, index, values)
            gather()
            require_close(values, weights[index])
            ours, theirs = device_us(gather, partial(torch.index_select, weights, 0, index, out=values))
            floor = (listed + hit) / bytes_per_us
            gathers.append([*label, ours, theirs, theirs / ours, ours / floor, f"{floor / ours:.0%}"])
    shape = "indices R, N, D | dtype | ours"
    table("Accumulate (us)", f"{shape} | index_put_ | embedding backward | speed-up | over floor", sums)
    print(f"\nGeometric mean of the speed-ups: {statistics.geometric_mean(speedups):.2f}")
    table("Gather (us)", f"{shape} | index_select | speed-up | over floor | of copy bandwidth", gathers)
    print(f"\nCopy bandwidth: {bytes_per_us / 1e6:.2f} TB/s")


def host() -> None:
    x, w, y = channels_last(2, 64, 14, 14), channels_last(64, 64, 3, 3), channels_last(2, 64, 14, 14)
    others = [y, torch.empty_like(y)]
    weights, index, out = normal(1000, 64), draw_index("uniform", 1000, 512), normal(512, 64)

    def conv_to_another_address() -> None:
        others.reverse()
        kernels.conv_forward(x, w, others[0], padding=1)

    def gather() -> None:
        kernels.gather(weights, index, out)

    pairs: dict[str, tuple[Call, Call]] = {
        "cached conv": (
            lambda: kernels.conv_forward(x, w, y, padding=1),
            lambda: torch.conv2d(x, w, padding=1),
        ),
        "cached conv, new address": (conv_to_another_address, lambda: torch.conv2d(x, w, padding=1)),
        "small gather": (gather, lambda: torch.index_select(weights, 0, index)),
        "small gather, PyTorch with out=": (gather, lambda: torch.index_select(weights, 0, index, out=out)),
    }
    times = {name: host_us(*pair) for name, pair in pairs.items()}
    rows = [[name, ours, theirs, ours / theirs] for name, (ours, theirs) in times.items()]
    table("Host time a call (us)", "call | ours | PyTorch | ratio", rows)

    def static_and_dynamic(call: Call) -> list[float]:
        def measure(planned: Call) -> float:
            if planned is call:
                return seconds_of(call, HOST_CALLS) * 1e6
            with knob("replan"):
                return seconds_of(call, HOST_CALLS) * 1e6

        return in_turn([call, partial(call)], HOST_ROUNDS, measure)

    accumulate = partial(kernels.scatter, weights, index, out, accumulate=True)
    rows = [
        ["small gather", *static_and_dynamic(gather)],
        ["small accumulate", *static_and_dynamic(accumulate)],
    ]
    table("Launch extents (us of host time)", "call | fixed in the plan | worked out at each launch", rows)


def planning() -> None:
    w = channels_last(64, 64, 3, 3)

    def lazy(x: torch.Tensor, y: torch.Tensor) -> None:
        kernels.conv_forward(x, w, y, padding=1)

    def eager(x: torch.Tensor, y: torch.Tensor) -> None:
        with knob("eager_fallback"):
            lazy(x, y)

    ways: dict[str, Callable[[torch.Tensor, torch.Tensor], object]] = {
        "ours, lazy fallback": lazy,
        "ours, eager fallback": eager,
        "PyTorch": lambda x, _: torch.conv2d(x, w, padding=1),
    }
    samples: dict[str, list[float]] = {name: [] for name in ways}
    # No two ways share a shape, or the second would gain from whatever cuDNN remembers of the first.
    for step in range(NEW_SHAPES * len(ways)):
        name = list(ways)[(step + step // len(ways)) % len(ways)]
        x = channels_last(2, 64, 16 + step // 15, 16 + step % 15)
        samples[name].append(seconds_of(partial(ways[name], x, torch.empty_like(x))) * 1e6)
    rows = [[name, statistics.median(times)] for name, times in samples.items()]
    table("A conv with a new shape (us of host time)", "planner | median", rows)


def conv_pairs(dtype: torch.dtype, batch: int, channels: int, size: int) -> Pairs:
    x, y, dy, dx = (channels_last(batch, channels, size, size, dtype=dtype) for _ in range(4))
    w, dw = (channels_last(channels, channels, 3, 3, dtype=dtype) for _ in range(2))

    def gradient(which: int) -> Any:
        wanted = [which == 0, which == 1, False]
        arguments = None, [1, 1], [1, 1], [1, 1], False, [0, 0], 1, wanted
        return torch.ops.aten.convolution_backward(dy, x, w, *arguments)[which]

    shape = f"{tuple(x.shape)}, 3x3"
    forward = partial(torch.conv2d, x, w, padding=1)
    yield f"conv forward {shape}", partial(kernels.conv_forward, x, w, y, padding=1), forward, y
    data = partial(kernels.conv_backward_data, dy, w, dx, padding=1)
    yield f"conv data gradient {shape}", data, partial(gradient, 0), dx
    weight = partial(kernels.conv_backward_weight, dy, x, dw, padding=1)
    yield f"conv weight gradient {shape}", weight, partial(gradient, 1), dw


def sdpa_pairs(dtype: torch.dtype, *shape: int, causal: bool) -> Pairs:
    q, k, v, out, dout, dq, dk, dv = (normal(*shape, dtype=dtype) for _ in range(8))
    lse = normal(*shape[:3], dtype=torch.float32)
    leaves = [tensor.detach().requires_grad_() for tensor in (q, k, v)]
    forward = partial(functional.scaled_dot_product_attention, *leaves, is_causal=causal)
    result = forward()

    def backward() -> torch.Tensor:
        return torch.autograd.grad(result, leaves, dout, retain_graph=True)[0]

    name = f"{shape}{', causal' * causal}"
    yield (
        f"SDPA forward {name}",
        partial(kernels.sdpa_forward, q, k, v, out, lse, causal=causal),
        forward,
        out,
    )
    ours = partial(kernels.sdpa_backward, dout, q, k, v, out, lse, dq, dk, dv, causal=causal)
    yield f"SDPA backward {name}", ours, backward, dq


def dense() -> None:
    rows: dict[str, list[object]] = {}
    ratios = []
    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
        for dtype in (torch.bfloat16, torch.float16):
            for name, ours, theirs, output in chain(
                conv_pairs(dtype, 64, 128, 56),
                conv_pairs(dtype, 8, 256, 14),
                sdpa_pairs(dtype, 4, 16, 4096, 128, causal=True),
                sdpa_pairs(dtype, 8, 16, 512, 64, causal=False),
            ):
                ours()
                reference: Any = theirs()
                require_close(output, reference.detach())
                times = device_us(ours, theirs, rounds=DENSE_ROUNDS)
                ratios.append(times[0] / times[1])
                rows.setdefault(name, [name]).extend([*times, f"{ratios[-1]:.3f}"])
    header = " | ".join(f"ours, {name} | PyTorch on cuDNN | ratio" for name in ("bf16", "fp16"))
    table("Conv and SDPA (us)", f"operation | {header}", list(rows.values()))
    print(f"\nGeometric mean of the ratios: {statistics.geometric_mean(ratios):.2f}")


def main() -> None:
    sections = {section.__name__: section for section in (indexing, host, planning, dense)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sections", nargs="*", metavar="SECTION", help="all of them by default")
    chosen = parser.parse_args().sections or list(sections)
    if unknown := set(chosen) - set(sections):
        parser.error(f"no section {', '.join(unknown)}; choose from {', '.join(sections)}")
    torch.manual_seed(0)
    random.seed(0)
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, pins {kernels.pins()}")
    for name in chosen:
        sections[name]()


if __name__ == "__main__":
    main()
