"""The generated cases: their ids, their seeds, what they cover, and shrinking."""

import os
import subprocess
import sys
from contextlib import suppress
from dataclasses import fields
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuvendor.kernels.suite import registry, shrink
from gpuvendor.kernels.suite.staged import ask_support


@pytest.fixture(scope="module")
def default():
    return registry.fixed("smoke", registry.FAMILIES) | registry.drawn(registry.FAMILIES, 0)


def test_how_many_cases_the_default_run_has(default):
    first_three = [case for case in default.values() if case.family != "primitives"]
    assert sum(not case.support for case in first_three) >= 1100  # some are unsupported on any one GPU
    assert sum(case.support for case in first_three) >= 10_000


def test_the_ids_of_release_0_1_0_are_all_there():
    released = set(Path(__file__).with_name("case-ids-0.1.0.txt").read_text().split())
    assert len(released) == 269 and released <= {*registry.SMOKE, *registry.PERF}


def test_an_id_gives_its_case_again(default):
    for name, case in default.items():
        assert registry.find(name) == registry.find(case.id) == case


def test_a_seed_gives_the_same_cases_in_any_process_and_beside_any_family(default):
    script = "from gpuvendor.kernels.suite import registry; print(*registry.drawn(['primitives'], 0))"
    env = os.environ | {"PYTHONHASHSEED": "5"}
    printed = subprocess.run(
        [sys.executable, "-c", script], env=env, capture_output=True, text=True, check=True
    )
    assert len(printed.stdout.split()) > 300 and set(printed.stdout.split()) <= default.keys()
    for other in (registry.drawn(["primitives"], 1), registry.drawn(["primitives"], 0, 1)):
        assert len(other.keys() & default.keys()) < 20


@pytest.mark.parametrize("family", registry.FAMILIES)
def test_every_family_passes_both_32_bit_edges(default, family):
    said = " ".join(case.parameters for case in default.values() if case.family == family)
    assert "past 4 GiB" in said and "past 2^31 elements" in said


@pytest.mark.parametrize("family", registry.FAMILIES)
def test_every_field_of_a_family_varies_among_the_launched_cases(default, family):
    cases = [case for case in default.values() if case.family == family and not case.support]
    constant = {each.name for each in fields(cases[0]) if len({getattr(c, each.name) for c in cases}) == 1}
    assert constant <= {"support", "draws", "deterministic"}


def test_the_inputs_and_references_fit_the_tensors(default):
    for case in [case for case in default.values() if not case.support and case.reference_work() < 100_000][
        ::3
    ]:
        inputs = case.inputs(case.generator())
        values = {**inputs, **{name: each.values for name, each in case.expected(inputs).items()}}
        shapes = {name: case.stored(name, each, inputs).shape for name, each in values.items()}
        assert shapes == {name: tensor.shape for name, tensor in case.tensors().items()}, case.id


@pytest.mark.slow  # with the other tests that need this build
def test_the_kernels_accept_every_case_as_a_valid_call(kernels, default):
    for case in default.values():
        try:
            with suppress(RuntimeError):  # no GPU, or no engine: both come after the arguments are checked
                ask_support(kernels, case)
        except (TypeError, ValueError) as error:
            pytest.fail(f"{case.id}: {error}")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("gemm/fwd/m=1", "no case has the id"),
        ("sdpa/fwd-bf16/queries=1", "missing required field `keys`"),
        ("sdpa/fwd-fp4/queries=1,keys=1", "there is no field `fp4`"),
        ("sdpa/fwd-bf16/queries=0,keys=1", "queries"),
        ("sdpa/fwd-bf16/queries=1,keys=1,layout=bhds", "`bhds` is no layout"),
        ("sdpa/fwd-bf16-ragged/queries=1,keys=1", "need padded"),
        ("conv/fwd-fp16/batch=1,channels=1,filters=1,size=2x2,window=3x3", "larger than the padded input"),
    ],
)
def test_a_wrong_id_says_what_is_wrong(name, message):
    with pytest.raises(ValueError, match=message):
        registry.find(name)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.data())
def test_a_damaged_id_is_a_case_or_a_value_error(default, data):
    name = data.draw(st.sampled_from(list(default)[::40]))
    at = data.draw(st.integers(0, len(name)))
    damaged = (
        name[:at]
        + data.draw(st.text("0129x=,-/.bhsd", max_size=3))
        + name[at + data.draw(st.integers(0, 4)) :]
    )
    with suppress(ValueError):
        case = registry.find(damaged)
        assert registry.find(case.id) == case


def test_shrinking_keeps_only_what_the_failure_needs():
    start = (
        "sdpa/bwd-fp16-neg-causal-padded-ragged/batch=5,heads=6,kv_heads=3,queries=300,keys=448,layout=bsh8d"
    )

    def fails(case):
        return case.backward and case.logits == "neg" and case.keys % 128 == 64

    found = shrink.smallest(registry.find(start), fails)
    assert found.id == "sdpa/bwd-bf16-neg/batch=1,heads=1,head_size=8,queries=1,keys=64"
