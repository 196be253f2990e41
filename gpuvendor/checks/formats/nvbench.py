"""nvbench's `--json` output. A case is one state of a benchmark, such as `copy/Device=0 Size=2^20`."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from gpuvendor.checks.formats.reading import Timing, convert, timing
from gpuvendor.errors import Unreadable
from gpuvendor.system import console
from gpuvendor.verdict.results import Result

NAME = "nvbench"
MARK = "devices"

# The first of these that a state has is its time. Older releases write no median.
_TIMES = (
    "nv/cold/time/gpu/median",
    "nv/cold/time/gpu/mean",
    "nv/batch/time/gpu/mean",
    "nv/cpu_only/time/cpu/median",
    "nv/cpu_only/time/cpu/mean",
)
_THREW = "Unexpected error"  # nvbench records an exception as a skip with this reason


class _Value(Struct):
    name: str
    value: str | float | None


class _Summary(Struct):
    tag: str
    data: list[_Value] | None = None


class _State(Struct):
    name: str
    summaries: list[_Summary] | None = None
    is_skipped: bool = False
    skip_reason: str = ""


class _Benchmark(Struct):
    name: str
    states: list[_State] | None


class _File(Struct):
    benchmarks: list[_Benchmark] | None


def _states(document: object) -> Iterator[tuple[str, _State]]:
    for benchmark in convert(document, _File, NAME).benchmarks or ():
        for state in benchmark.states or ():
            yield f"{benchmark.name}/{state.name}" if state.name else benchmark.name, state


def read(document: object) -> Iterator[tuple[str, Timing]]:
    return ((name, _timing(name, state, _TIMES)) for name, state in _states(document))


def means(document: object) -> Iterator[tuple[str, float]]:
    for name, state in _states(document):
        seconds = _timing(name, state, [tag for tag in _TIMES if tag.endswith("/mean")])
        yield name, 0.0 if isinstance(seconds, Result) else seconds[0]


def _timing(name: str, state: _State, tags: Sequence[str]) -> Timing:
    if state.is_skipped:
        reason = console.one_line(state.skip_reason)
        return Result("failed" if reason.startswith(_THREW) else "skipped", reason)
    values = {
        summary.tag: item.value
        for summary in state.summaries or ()
        for item in summary.data or ()
        if item.name == "value"
    }
    try:
        seconds = [float(str(values[tag])) for tag in tags if tag in values]
    except ValueError:
        raise Unreadable(
            f"the result file gives {console.one_line(name, 200)} no number as its time"
        ) from None
    return timing(name, seconds[:1])
