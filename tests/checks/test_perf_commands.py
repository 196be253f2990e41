import json
import statistics

import pytest

from tests.support import BENCH


@pytest.fixture
def timed(project, upstream, tmp_path):
    project.write({"bench.sh": BENCH})
    perf = {"run": f"cat third_party/lib/cost >> {tmp_path}/order; sh bench.sh"}
    project.with_library(upstream, "copy", {"build": None, "smoke": None, "perf": perf})
    project.commit({"main.c": None})
    return project


@pytest.mark.parametrize(
    ("cost", "code", "status"), [(1.05, 1, "regressed"), (1.02, 0, "passed"), (0.5, 0, "improved")]
)
def test_each_case_is_held_to_the_gate(timed, upstream, tmp_path, cost, code, status):
    upstream.release("v2.0", {"cost": f"{cost}\n"})
    findings = {each["case"]: each for each in timed.run("bump", "lib", "--json", code=code).json["findings"]}
    assert (findings["lib"]["status"], findings["other"]["status"]) == (status, "passed")
    assert findings["lib"]["measure"]["ratio"] == pytest.approx(cost)
    order = list(map(float, (tmp_path / "order").read_text().split()))
    assert order == [1, cost] + [1, cost, cost, 1] * (6 if status == "regressed" else 3)


def test_a_command_that_breaks_at_the_new_pin(timed, upstream):
    upstream.release("v2.0", {"cost": None})
    timed.settings({"app": {"uses": ["lib"], "perf": {"run": "test -e third_party/lib/cost && sh bench.sh"}}})
    assert timed.run("bump", "lib", "--json", code=1).cases("regressed") == ["(command)"]


def test_bench_gives_times(timed):
    times = {each["case"]: each["measure"]["new"] for each in timed.run("bench", "--json").findings("passed")}
    assert times == pytest.approx({"lib": 1e-6, "other": 5e-6})


def judge_rows(timed, upstream, old, new, code, *flags):
    """`old` and `new` are the result files that the benchmark writes at each pin."""
    for tag, document in (("v2.0", old), ("v2.1", new)):
        upstream.release(tag, {"result.json": json.dumps(document)})
    perf = {"run": "cat third_party/lib/result.json > $GPUVENDOR_RESULT"}
    timed.settings({"app": {"uses": ["lib"], "perf": perf}})
    return timed.run("compare", "lib", "v2.0", "v2.1", "--json", *flags, code=code)


def google(*times, **counters):
    rows = [{"name": "copy", "real_time": time, "time_unit": "us", **counters} for time in times]
    return {"benchmarks": [row | {"repetition_index": number} for number, row in enumerate(rows)]}


def test_one_counter_does_not_make_up_for_another(timed, upstream, tmp_path):
    old, new = google(1, read_bandwidth=4, write_bandwidth=4), google(1, read_bandwidth=2, write_bandwidth=8)
    run = judge_rows(timed, upstream, old, new, 1, "--report", tmp_path / "report.xml")
    [worse], [better] = run.findings("regressed"), run.findings("improved")
    assert worse["detail"].startswith("read_bandwidth is -50.0%")
    assert (better["measure"]["metric"], better["measure"]["counter"]) == ("rate", "write_bandwidth")
    assert 'name="copy [write_bandwidth]"' in (tmp_path / "report.xml").read_text()


def of_pytest(*times):
    stats = {"median": statistics.median(times), "mean": statistics.mean(times)}
    return {"machine_info": {}, "benchmarks": [{"fullname": "copy", "stats": stats}]}


@pytest.mark.parametrize("result", [google, of_pytest])
@pytest.mark.parametrize(("slowest", "code"), [(1.1, 0), (2, 3)])
def test_slow_iterations_that_the_median_hides(timed, upstream, result, slowest, code):
    run = judge_rows(timed, upstream, result(1, 1, 1, 1, 1), result(1, 1, 1, 1, slowest), code)
    assert ("the mean is +20%" in run.json["reason"]) == bool(code)


def test_only_a_first_run_that_is_not_timed_is_traced(timed, tmp_path):
    perf = {"run": f"grep Seccomp_filters /proc/self/status >> {tmp_path}/filters; sh bench.sh"}
    timed.settings({"app": {"uses": ["lib"], "perf": perf}})
    timed.run("bump", "lib", "--to", "v1.1")
    counts = [int(line.split()[1]) for line in (tmp_path / "filters").read_text().splitlines()]
    assert [count - min(counts) for count in counts] == [1, 1] + [0] * 12
