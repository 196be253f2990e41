"""The result files that a project's smoke and perf commands write. One module reads one format."""

from pathlib import Path

from gpuvendor.checks.formats import google_benchmark, nvbench, pytest_benchmark, reading
from gpuvendor.checks.formats.reading import Timing
from gpuvendor.errors import Unreadable
from gpuvendor.verdict.results import Results

__all__ = ["Timing", "Unreadable", "read_tests", "read_timings"]

_TIMING_FORMATS = (pytest_benchmark, nvbench, google_benchmark)


def read_tests(path: Path) -> Results:
    """The outcome of each case in a JUnit XML file."""
    from gpuvendor.checks.formats import junit

    return reading.distinct(junit.read(reading.content(path)))


def read_timings(path: Path) -> dict[str, Timing]:
    """The seconds that each case took, or why it has none."""
    document = reading.parse_json(reading.content(path))
    for known in _TIMING_FORMATS:
        if isinstance(document, dict) and known.MARK in document:
            return reading.distinct(known.read(document))
    names = ", ".join(known.NAME for known in _TIMING_FORMATS)
    raise Unreadable(f"the result file is JSON, but in none of these formats: {names}")
