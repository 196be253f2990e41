"""Google Benchmark's `--benchmark_out` JSON. The time is `real_time`, which holds manual timing too."""

import math
import re
from collections.abc import Iterator
from statistics import fmean, geometric_mean
from typing import Any, Literal

from msgspec import Struct

from gpuvendor.checks.formats.reading import Timing, convert, timing
from gpuvendor.errors import Unreadable
from gpuvendor.system import console
from gpuvendor.verdict.model import Metric
from gpuvendor.verdict.results import Result

NAME = "Google Benchmark"
MARK = "benchmarks"

_SECONDS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0}
_COMPLEXITY_FITS = ("BigO", "RMS")
_RATE = re.compile(r"(?i)(per_sec(ond)?|/s|flops|throughput|bandwidth)$")
_RATES: dict[str, Metric] = {"items_per_second": "items", "bytes_per_second": "bytes"}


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


def _cases(document: object) -> Iterator[tuple[str, dict[int, _Row]]]:
    """Each case's rows, by their numbers in the file."""
    cases: dict[tuple[str, int, int], dict[int, _Row]] = {}
    for number, row in enumerate(convert(document, _File, NAME).benchmarks):
        if row.aggregate_name not in _COMPLEXITY_FITS:
            key = (row.run_name or row.name, row.family_index, row.per_family_instance_index)
            cases.setdefault(key, {})[number] = row
    return ((name, rows) for (name, _, _), rows in cases.items())


def read(document: object) -> Iterator[tuple[str, Timing]]:
    return ((name, _timing(name, list(rows.values()))) for name, rows in _cases(document))


def throughputs(document: dict[str, Any]) -> Iterator[tuple[str, dict[str, float]]]:
    """As seconds for one item, one byte, or one of whatever else a counter's name says is a rate."""
    for name, rows in _cases(document):
        chosen = _chosen(list(rows.values()))
        rates: dict[str, list[float]] = {}
        for fields in (document["benchmarks"][number] for number, row in rows.items() if row in chosen):
            for counter, value in fields.items():
                if _RATE.search(counter) and isinstance(value, int | float) and 0 <= value < math.inf:
                    rates.setdefault(_RATES.get(counter, f"rate {counter}"), []).append(1 / max(value, 1e-30))
        yield name, {metric: geometric_mean(seconds) for metric, seconds in rates.items()}


def means(document: object) -> Iterator[tuple[str, float]]:
    for name, rows in _cases(document):
        chosen = [row for row in rows.values() if row.aggregate_name == "mean"] or _chosen([*rows.values()])
        yield name, fmean([(row.real_time or 0) * _SECONDS[row.time_unit] for row in chosen] or [0])


def _chosen(rows: list[_Row]) -> list[_Row]:
    return (
        [row for row in rows if row.run_type == "iteration"]
        or [row for row in rows if row.aggregate_name == "median"]
        or [row for row in rows if row.aggregate_name == "mean"]
    )


def _timing(name: str, rows: list[_Row]) -> Timing:
    if failed := [row for row in rows if row.error_occurred]:
        return Result("failed", console.one_line(failed[0].error_message) or "the benchmark failed")
    if skipped := [row for row in rows if row.skipped]:
        return Result("skipped", console.one_line(skipped[0].skip_message))
    chosen = _chosen(rows)
    if missing := [row for row in chosen if row.real_time is None]:
        raise Unreadable(f"the result file gives {console.one_line(missing[0].name, 200)} no real_time")
    return timing(name, [(row.real_time or 0) * _SECONDS[row.time_unit] for row in chosen])
