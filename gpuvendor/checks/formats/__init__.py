"""The result files that a project's smoke and perf commands write. One module reads one format."""

from pathlib import Path
from statistics import median
from types import ModuleType

from gpuvendor.checks.formats import google_benchmark, nvbench, pytest_benchmark, reading
from gpuvendor.checks.formats.reading import Timing
from gpuvendor.errors import Unreadable
from gpuvendor.verdict.results import Result, Results

__all__ = ["Timing", "Unreadable", "read_last_tries", "read_measures", "read_tests", "read_timings"]

_TIMING_FORMATS = (pytest_benchmark, nvbench, google_benchmark)


def read_tests(path: Path) -> Results:
    """The outcome of each case in a JUnit XML file."""
    from gpuvendor.checks.formats import junit

    return reading.distinct(junit.read(reading.content(path)))


def read_last_tries(path: Path) -> Results:
    """The same, for a runner that may retry: it writes each failed try as a bare record before the last."""
    from gpuvendor.checks.formats import junit

    data, cases = reading.content(path), list[tuple[str, Result]]()
    is_pytest = b'name="pytest' in data[:1000]  # which never has two cases of one name
    for name, result in junit.read(data):
        is_retry = bool(cases) and cases[-1][0] == name and cases[-1][1].outcome in ("passed", "flaky")
        if is_retry and is_pytest and result.outcome == "passed":
            result = Result("flaky", "it passed only when it was tried again")
        cases[len(cases) - is_retry :] = [(name, result)]
    return reading.distinct(cases)


def read_timings(path: Path) -> dict[str, Timing]:
    """The seconds that each case took, or why it has none."""
    document = reading.parse_json(reading.content(path))
    return reading.distinct(_format(document).read(document))


def read_measures(path: Path) -> Results:
    """Each case's median and mean time and, where the format has them, its throughputs."""
    document = reading.parse_json(reading.content(path))
    known = _format(document)
    timings, means = reading.distinct(known.read(document)), reading.distinct(known.means(document))
    rates = reading.distinct(google_benchmark.throughputs(document)) if known is google_benchmark else {}
    return {
        case: timing
        if isinstance(timing, Result)
        else Result("passed", metrics={"time": median(timing), **rates.get(case, {})}, mean=means[case])
        for case, timing in timings.items()
    }


def _format(document: object) -> ModuleType:
    for known in _TIMING_FORMATS:
        if isinstance(document, dict) and known.MARK in document:
            return known
    names = ", ".join(known.NAME for known in _TIMING_FORMATS)
    raise Unreadable(f"the result file is JSON, but in none of these formats: {names}")
