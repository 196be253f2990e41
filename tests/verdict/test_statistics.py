import itertools
import math

import numpy as np
import pytest
from scipy.stats import mstats

from benchmarks.calibration import compare, flaky, simulated
from gpuvendor.config.settings import Gate
from gpuvendor.verdict import perf, statistics
from gpuvendor.verdict.results import Result


def statuses(ratios, gate=None, metric="time", old=1.0):
    """Judge one case whose new process gives these in turn. A Result or None takes the place of a time."""
    source = iter(ratios)

    def sample(wanted, count):
        for ratio in itertools.islice(source, count):
            new = (
                {} if ratio is None else {"a": ratio if isinstance(ratio, Result) else {metric: old * ratio}}
            )
            yield {"a": {metric: old}}, new

    return {judged.status for judged in compare(sample, gate or Gate())}


def test_the_interval_is_close_to_scipys():
    data = np.random.default_rng(0).standard_t(3, 100) / 100
    low, _ = mstats.trimmed_mean_ci(data, alpha=2 * statistics.FALSE_ALARM / 5)
    _, high = mstats.trimmed_mean_ci(data, alpha=2 * statistics.FALSE_PASS)
    found = statistics.interval(list(data), cases=5)
    assert (math.log(found.low), math.log(found.high)) == pytest.approx((low, high), rel=0.02)


def test_in_simulation_the_gate_is_neither_jumpy_nor_asleep():
    for seed in range(30):
        assert simulated(seed, 1.0).verdict == "safe"
        assert [finding.case for finding in simulated(seed, 1.05).regressions] == ["0"]


def test_once_it_is_unsafe_only_what_looks_slow_is_sampled_on():
    noise, asked = itertools.cycle([0.95, 1.05]), []

    def sample(wanted, count):
        asked.append(wanted)
        for wobble in itertools.islice(noise, count):
            ratios = {"clear": 1.5, "noisy": wobble**4, "noisy and slow": 1.1 * wobble}
            new = {case: {"time": ratios[case]} for case in wanted or ratios}
            yield {case: {"time": 1.0} for case in new}, new

    judged = {each.case: each.status for each in compare(sample, Gate())}
    assert judged == {"clear": "regressed", "noisy": "undecided", "noisy and slow": "regressed"}
    assert asked[2] == asked[-1] == ("noisy and slow",)


def test_an_ignored_regression_does_not_end_the_sampling_of_others():
    noise = itertools.cycle([0.97, 1.03])

    def sample(wanted, count):
        for wobble in itertools.islice(noise, count):
            yield {"a": {"time": 1.0}, "b": {"time": 1.0}}, {"a": {"time": 2.0}, "b": {"time": wobble}}

    assert compare(sample, Gate(ignore={"a": "unused"}))[1].status == "passed"


def test_a_slow_spell_is_not_confirmed():
    assert statuses([1.1] * 6 + [1.0] * 200) == {"passed"}


def test_noise_that_never_settles_is_undecided():
    assert statuses(itertools.cycle([0.5, 2.0])) == {"undecided"}


def test_the_time_budget_ends_the_sampling():
    ratios = iter([0.5, 2.0] * 100)
    assert statuses(ratios, Gate(time_budget="0s")) == {"undecided"}
    assert len(list(ratios)) == 200 - perf.BATCH


@pytest.mark.parametrize("gap", [None, Result("failed", "crashed")])
def test_a_case_that_sometimes_gives_no_time(gap):
    assert "undecided" in statuses(itertools.cycle([1.0, 1.0, gap]))


@pytest.mark.parametrize(
    ("metric", "old", "ratio", "status"),
    [
        ("host", 1e-5, 1.10, "passed"),
        ("host", 1e-5, 1.20, "regressed"),
        ("plan", 0.05, 1.20, "regressed"),
        ("plan", 1e-5, 3.00, "passed"),
        ("workspace", 1e6, 1.09, "passed"),
        ("workspace", 1e6, 1.11, "regressed"),
        ("workspace", 1e-9, 1e15, "regressed"),
    ],
)
def test_each_metric_has_its_gate(metric, old, ratio, status):
    assert statuses(itertools.repeat(ratio), metric=metric, old=old) == {status}


def test_a_slow_tail_that_a_trimmed_mean_would_hide():
    assert statuses(itertools.cycle([1.0] * 5 + [5.0])) == {"regressed"}
    assert statuses([5.0] + [1.0] * 200) == {"passed"}


def test_flaky_cases_are_told_from_one_that_now_fails_half_the_time():
    for seed in range(10):
        assert flaky(seed, False).verdict == "safe"
        statuses = {
            finding.case: finding.status for finding in flaky(seed, True, others=seed % 2 * 10).findings
        }
        assert statuses["0"] in ("undecided", "regressed")
