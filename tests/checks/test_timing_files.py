"""Reading benchmark JSON, on files that the real tools write."""

import json
import math
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuvendor.checks.formats import Unreadable, read_timings
from gpuvendor.verdict.results import Result
from tests.report.samples import quick

BENCHMARKS = """
#include <benchmark/benchmark.h>
#include <cmath>
void fixed(benchmark::State& state) {
  for (auto _ : state) state.SetIterationTime(state.range(0) * 1e-3);
  state.SetComplexityN(state.range(0));
  state.counters["undefined"] = NAN;
}
void broken(benchmark::State& state) { state.SkipWithError("no engine"); }
BENCHMARK(fixed)->Arg(1)->Arg(2)->UseManualTime()->Unit(benchmark::kMillisecond)->Complexity();
BENCHMARK(fixed)->Name("twice")->Arg(3)->UseManualTime()->Unit(benchmark::kMicrosecond);
BENCHMARK(fixed)->Name("twice")->Arg(3)->UseManualTime()->Unit(benchmark::kSecond);
BENCHMARK(broken)->ReportAggregatesOnly(false);
BENCHMARK_MAIN();
"""


@pytest.fixture(scope="module")
def google(tmp_path_factory, run):
    folder = tmp_path_factory.mktemp("google")
    (folder / "b.cpp").write_text(BENCHMARKS)
    log = run("g++", "b.cpp", "-lbenchmark", "-pthread", cwd=folder, check=False)
    if "benchmark.h: No such file" in log:
        pytest.skip("Google Benchmark is not installed")
    return folder / "a.out"


@pytest.mark.parametrize(
    ("flags", "samples"),
    [
        ([], 1),
        (["--benchmark_repetitions=3"], 3),
        (["--benchmark_repetitions=3", "--benchmark_report_aggregates_only"], 1),
    ],
)
def test_google_benchmark(tmp_path, run, google, flags, samples):
    run(google, "--benchmark_out=r.json", *flags, cwd=tmp_path)
    assert read_timings(tmp_path / "r.json") == {
        "fixed/1/manual_time": pytest.approx([1e-3] * samples),
        "fixed/2/manual_time": pytest.approx([2e-3] * samples),
        "twice/3/manual_time": pytest.approx([3e-3] * samples),
        "twice/3/manual_time #2": pytest.approx([3e-3] * samples),
        "broken": Result("failed", "no engine"),
    }


def test_pytest_benchmark(tmp_path, run, monkeypatch):
    pytest.importorskip("pytest_benchmark")
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)  # it would turn the benchmarks off
    (tmp_path / "test_it.py").write_text("""
import itertools, pytest
@pytest.mark.benchmark(timer=itertools.count(0, 0.25).__next__)
@pytest.mark.parametrize("n", [1, 2])
def test_sum(benchmark, n): benchmark.pedantic(sum, ([n],), rounds=3)
""")
    run(sys.executable, "-m", "pytest", "--benchmark-json=r.json", cwd=tmp_path)
    assert read_timings(tmp_path / "r.json") == {f"test_it.py::test_sum[{n}]": [0.25] for n in (1, 2)}


def test_nvbench():
    """Written by cuda-bench 0.3.0's nvbench on an H100. `wait` spins for that many cycles."""
    cases = read_timings(Path(__file__).parent / "data/nvbench.json")
    assert len(cases) == 5
    for cycles in (100_000, 1_000_000):
        (seconds,) = cases[f"wait/Device=0 Cycles={cycles}"]
        assert 0.3e9 < cycles / seconds < 3e9
    assert cases["skips/Device=0"] == Result("skipped", "needs two GPUs")
    assert cases["throws/Device=0"] == Result("failed", "Unexpected error: no engine")
    (on_host,) = (seconds for name, seconds in cases.items() if name.startswith("on_host"))
    assert 0 < on_host[0] < 1e-3


def row(fields):
    return '{"benchmarks": [{"name": "a", ' + fields + "}]}"


def test_a_zero_time_is_no_evidence(tmp_path):
    (tmp_path / "r.json").write_text(row('"real_time": 0'))
    assert read_timings(tmp_path / "r.json")["a"].outcome == "skipped"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (row('"real_time": NaN'), "time of nan"),
        (row('"real_time": 1e999'), "time of inf"),
        (row('"real_time": -1'), "time of -"),
        (row('"real_time": "fast"'), r"benchmarks\[0\].real_time"),
        (row('"cpu_time": 1'), "no real_time"),
        (row('"real_time": 1, "time_unit": "days"'), "time_unit"),
        (row('"real_time": 1')[:-2], "not valid JSON.*line 1"),
        ("[1]", "none of these formats"),
        pytest.param("[" * 65 + "]" * 65, "limit of 64 levels", id="deep"),
        pytest.param("[" * 1_000_000, "limit of 64 levels", id="bottomless"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, text, cause):
    (tmp_path / "r.json").write_text(text)
    with pytest.raises(Unreadable, match=cause):
        read_timings(tmp_path / "r.json")


values = (
    st.none()
    | st.booleans()
    | st.floats()
    | st.integers()
    | st.sampled_from(["a", "1", "\ud800", [], 10**400])
)
summaries = values.map(
    lambda value: [{"tag": "nv/cold/time/gpu/mean", "data": [{"name": "value", "value": value}]}]
)
rows = st.fixed_dictionaries(
    {
        "name": st.just("a") | values,
        "fullname": st.just("a"),
        "real_time": values,
        "stats": st.fixed_dictionaries({"median": values}),
        "states": st.lists(st.fixed_dictionaries({"name": st.just("b"), "summaries": summaries}), max_size=2),
    }
)


@pytest.mark.parametrize("mark", ["context", "devices", "machine_info"])
@quick
@given(st.lists(rows, min_size=1, max_size=2))
def test_any_file_gives_usable_times_or_is_refused(tmp_path_factory, mark, benchmarks):
    path = tmp_path_factory.getbasetemp() / "any.json"
    path.write_text(json.dumps({mark: {}, "benchmarks": benchmarks}))
    try:
        cases = read_timings(path)
    except Unreadable as error:
        assert "the result file" in str(error)
    else:
        timed = [seconds for seconds in cases.values() if not isinstance(seconds, Result)]
        assert all(seconds and 0 < min(seconds) <= max(seconds) < math.inf for seconds in timed)
