import pytest

from tests.support import BENCH


@pytest.fixture
def timed(project, upstream, tmp_path):
    project.write({"bench.sh": BENCH})
    perf = {"run": f"cat third_party/lib/cost >> {tmp_path}/order; sh bench.sh"}
    return project.with_library(upstream, "copy", {"build": None, "smoke": None, "perf": perf})


@pytest.mark.parametrize(
    ("cost", "code", "status"), [(1.05, 1, "regressed"), (1.02, 0, "passed"), (0.5, 0, "improved")]
)
def test_each_case_is_held_to_the_gate(timed, upstream, tmp_path, cost, code, status):
    upstream.release("v2.0", {"cost": f"{cost}\n"})
    findings = {each["case"]: each for each in timed.run("bump", "lib", "--json", code=code).json["findings"]}
    assert (findings["lib"]["status"], findings["other"]["status"]) == (status, "passed")
    assert findings["lib"]["measure"]["ratio"] == pytest.approx(cost)
    order = list(map(float, (tmp_path / "order").read_text().split()))
    assert order == [1, cost, cost, 1] * (6 if status == "regressed" else 3)


def test_a_command_that_breaks_at_the_new_pin(timed, upstream):
    upstream.release("v2.0", {"cost": None})
    timed.settings({"app": {"uses": ["lib"], "perf": {"run": "test -e third_party/lib/cost && sh bench.sh"}}})
    assert timed.run("bump", "lib", "--json", code=1).cases("regressed") == ["(command)"]


def test_bench_gives_times(timed):
    times = {each["case"]: each["measure"]["new"] for each in timed.run("bench", "--json").findings("passed")}
    assert times == pytest.approx({"lib": 1e-6, "other": 5e-6})
