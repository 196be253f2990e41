"""Google Benchmark's `--benchmark_out` JSON. The time is `real_time`, which holds manual timing too."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from gpuvendor.checks.formats.reading import Timing, convert, timing
from gpuvendor.errors import Unreadable
from gpuvendor.system import console
from gpuvendor.verdict.results import Result

NAME = "Google Benchmark"
MARK = "benchmarks"

_SECONDS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0}
_COMPLEXITY_FITS = ("BigO", "RMS")


class _Row(Struct):
    name: str
    run_name: str = ""
    family_index: int = 0
    per_family_instance_index: int = 0
    run_type: Literal["iteration", "aggregate"] = "iteration"
    aggregate_name: str = ""
    real_time: float | None = None
    time_unit: Literal["ns", "us", "ms", "s"] = "ns"
    error_occurred: bool = False
    error_message: str = ""
    skipped: bool = False
    skip_message: str = ""


class _File(Struct):
    benchmarks: list[_Row]


def read(document: object) -> Iterator[tuple[str, Timing]]:
    cases: dict[tuple[str, int, int], list[_Row]] = {}
    for row in convert(document, _File, NAME).benchmarks:
        if row.aggregate_name not in _COMPLEXITY_FITS:
            key = (row.run_name or row.name, row.family_index, row.per_family_instance_index)
            cases.setdefault(key, []).append(row)
    for (name, _, _), rows in cases.items():
        yield name, _timing(name, rows)


def _timing(name: str, rows: list[_Row]) -> Timing:
    if failed := [row for row in rows if row.error_occurred]:
        return Result("failed", console.one_line(failed[0].error_message) or "the benchmark failed")
    if skipped := [row for row in rows if row.skipped]:
        return Result("skipped", console.one_line(skipped[0].skip_message))
    chosen = (
        [row for row in rows if row.run_type == "iteration"]
        or [row for row in rows if row.aggregate_name == "median"]
        or [row for row in rows if row.aggregate_name == "mean"]
    )
    if missing := [row for row in chosen if row.real_time is None]:
        raise Unreadable(f"the result file gives {console.one_line(missing[0].name, 200)} no real_time")
    return timing(name, [(row.real_time or 0) * _SECONDS[row.time_unit] for row in chosen])
