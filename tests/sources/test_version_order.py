from hypothesis import given
from hypothesis import strategies as st

from gpuvendor.sources import versions

numbers = st.tuples(*[st.integers(0, 120)] * 3)
forms = st.sampled_from(
    [
        "v{}.{}.{}",
        "{}.{}.{}",
        "rocm-{}.{}.{}",
        "v{}.{}.{}-1",
        "nccl4py-v{}.{}.{}",
        "lib_{}_{}_{}",
        "v{}.{}.{}-cu12",
    ]
)
unfinished = st.sampled_from(["-beta", "rc1", "-rc.2", ".dev3", "-pre-release-5", "_pre_release", "-nightly"])
anything = st.text() | st.text("v0123456789.-_+!rc") | st.just("v1." + "9" * 5000)


@given(forms, numbers, numbers, numbers)
def test_releases_are_in_the_order_of_their_numbers(form, pinned, one, other):
    scheme = versions.learn(form.format(*pinned), None)
    first, second = (scheme.release(form.format(*number)) for number in (one, other))
    assert (first < second, first == second) == (one < other, one == other)


@given(numbers, numbers, unfinished)
def test_a_prerelease_is_not_chosen_and_comes_before_its_release(pinned, number, suffix):
    tag = "v{}.{}.{}".format(*number)
    assert versions.learn("v{}.{}.{}".format(*pinned), None).release(tag + suffix) is None
    scheme = versions.learn(tag + suffix, None)
    assert scheme.rank(tag + suffix) < scheme.release(tag)


@given(forms, st.lists(numbers, min_size=3, unique=True), st.randoms())
def test_the_commonest_scheme_is_learned_in_any_order(form, releases, random):
    tags = [form.removesuffix("-cu12").format(*number) for number in releases]
    scheme = versions.learn(None, None, random.sample([*tags, "nightly", "x-9.9"], len(tags) + 2))
    assert all(map(scheme.release, tags)) or form.startswith("lib_")  # dotted tags are preferred
    assert scheme.example == versions.learn(None, None, ["x-9.9", "nightly", *tags]).example


@given(numbers, st.sampled_from("._-"), st.sampled_from("._-"))
def test_a_version_is_found_and_written_with_any_separator(number, own, other):
    version, spelled = (between.join(map(str, number)) for between in (own, other))
    assert versions.fill(f"{{version}}/a{{version:{other}}}.zip", version) == f"{version}/a{spelled}.zip"
    assert [found[0] for found in versions.occurrences(version, f"a_{spelled}.zip {spelled}0")] == [spelled]


@given(anything, anything)
def test_any_tag_that_can_be_chosen_has_that_rank(pinned, tag):
    scheme = versions.learn(pinned, None)
    assert scheme.release(tag) in (None, scheme.rank(tag))
