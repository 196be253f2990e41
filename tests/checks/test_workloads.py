"""`cases` files: reading them, and fitting their cases to a reference."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuvendor.checks import workload
from gpuvendor.errors import BadInput
from gpuvendor.kernels.suite import registry, shrink

HEAD = "format: 1\ncases:\n"
GOOD = "  - {family: sdpa, queries: 8, keys: 8}\n"


def load(folder, text):
    (folder / "mine.yaml").write_text(text)
    return workload.load(folder, ["mine.yaml"], ["conv", "sdpa", "indexing"])


def test_what_is_written_is_read_again(tmp_path):
    drawn = [case for case in registry.drawn(["conv", "sdpa", "indexing"], 3).values() if not case.support]
    calls = {case: number + 1 for number, case in enumerate(drawn)}
    assert load(tmp_path, workload.render(calls, ["a note"])) == {case.id: n for case, n in calls.items()}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("- 1", "mine.yaml:1: this is not a cases file"),
        ("format: 2\ncases: []", "mine.yaml:1: this is not a cases file"),
        (HEAD + "  family: sdpa", "mine.yaml:2: cases is not a list"),
        (HEAD + GOOD + "  - sdpa", "mine.yaml:4: a case needs a family"),
        (HEAD + "  - {family: primitives}", "mine.yaml:3: the target has no family 'primitives'"),
        (HEAD + GOOD.replace("keys", "kees"), "mine.yaml:3: there is no field `kees`"),
        (HEAD + GOOD.replace("keys: 8", "keys: -8"), "mine.yaml:3: .*keys"),
        (HEAD + GOOD.replace("keys: 8", f"keys: {10**30}"), "mine.yaml:3: .*keys"),
        (HEAD + GOOD.replace("}", ", calls: many}"), "mine.yaml:3: calls is not a whole number"),
        (HEAD + GOOD.replace("}", ", kv_heads: 3}"), "mine.yaml:3: kv_heads must divide heads"),
        (HEAD + GOOD.replace("}", ", head_size: 1073741824}"), "mine.yaml:3: the case is too large"),
        (HEAD + GOOD * 2001, "2001 cases are more than 2000"),
        (HEAD + "#" * (1 << 20), "larger than the limit of 1 MiB"),
    ],
    ids=range(13),
)
def test_a_wrong_file_says_where_and_what(tmp_path, text, message):
    with pytest.raises(BadInput) as raised:
        load(tmp_path, text)
    assert re.search(message, raised.value.cause)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.sampled_from(["size", "window", "stride", "batch", "groups", "dtype", "graph", "family", "calls"]),
    st.sampled_from(
        ["0", "[]", "[3]", "[0, 0]", "[[1], 2]", "{a: b}", "~", "yes", "1e9", "2147483647", "''"]
    ),
)
def test_any_value_is_a_case_or_a_clear_error(tmp_path_factory, key, value):
    fields = {"family": "conv", "batch": 1, "channels": 2, "filters": 2, "size": [5, 5], "window": [3, 3]}
    entry = ", ".join(f"{name}: {each}" for name, each in (fields | {key: value}).items())
    try:
        [name] = load(tmp_path_factory.getbasetemp(), f"{HEAD}  - {{{entry}}}")
    except BadInput as error:
        assert error.cause.startswith("mine.yaml:3: ")
    else:
        assert registry.find(name).id == name


def test_a_large_batch_is_launched_whole_as_copies():
    name = "sdpa/bwd-bf16/batch=64,heads=8,head_size=64,queries=512,keys=512"
    [launched] = workload.smoke({name: 1})
    assert (launched.batch, launched.repeat, launched.gpu_bytes()) == (1, 64, registry.find(name).gpu_bytes())


def test_a_long_sequence_is_launched_smaller_and_asked_about_as_it_is():
    launched, asked = workload.smoke({"sdpa/fwd-bf16/heads=32,kv_heads=8,queries=32768,keys=32768": 1})
    assert not launched.support and launched.reference_work() <= shrink.MOST_REFERENCE_WORK
    assert (asked.support, asked.heads, asked.keys) == (True, 32, 32768)


def test_the_most_frequent_cases_that_fit_are_timed():
    calls = {f"indexing/gather-fp32/rows={rows},count=1,width=1": rows for rows in (*range(1, 9), 2**30)}
    assert [case.rows for case in workload.perf(calls)] == [8, 7, 6, 5, 4]
