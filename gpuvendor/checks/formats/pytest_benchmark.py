"""pytest-benchmark's `--benchmark-json` output. A test that failed or was skipped is not in it."""

from collections.abc import Iterator

from msgspec import Struct

from gpuvendor.checks.formats.reading import Timing, convert, timing

NAME = "pytest-benchmark"
MARK = "machine_info"


class _Stats(Struct):
    median: float
    mean: float = 0.0


class _Benchmark(Struct):
    fullname: str
    stats: _Stats


class _File(Struct):
    benchmarks: list[_Benchmark]


def read(document: object) -> Iterator[tuple[str, Timing]]:
    for benchmark in convert(document, _File, NAME).benchmarks:
        yield benchmark.fullname, timing(benchmark.fullname, [benchmark.stats.median])


def means(document: object) -> Iterator[tuple[str, float]]:
    return (
        (benchmark.fullname, benchmark.stats.mean) for benchmark in convert(document, _File, NAME).benchmarks
    )
