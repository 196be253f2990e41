"""An edit changes only the bytes of the values that moved."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from gpuvendor.config import edit
from gpuvendor.config.manifest import Pin
from gpuvendor.config.project import parse_manifest
from gpuvendor.errors import BadInput

commits = st.text("0123456789abcdef", min_size=40, max_size=40)
tame_versions = st.from_regex(r"(v|rocm-)?[0-9]{1,2}(\.[0-9]{1,2}){0,3}(-1)?", fullmatch=True)
odd_versions = st.sampled_from(["null", "~", "a#b", "a: b", "it's", 'q"', "{x}", "a,b", "é😀", "*", "1.0:"])
pins = st.builds(Pin, version=st.none() | tame_versions | odd_versions, commit=commits)


@st.composite
def layouts(draw):
    """A function that writes a manifest, in one person's style."""
    quote, gap = draw(st.sampled_from(["", "'", '"'])), draw(st.sampled_from([" ", "   ", "\t"]))
    comment = draw(st.sampled_from(["", " ", "  # né 😀 - version: 1.0"]))
    indent, newline = " " * draw(st.integers(1, 4)), draw(st.sampled_from(["\n", "\r\n", "\r"]))
    start, end = (
        draw(st.sampled_from(["", "\ufeff", "\ufeff---\n", "# 😀\n\n"])),
        draw(st.sampled_from(["", "\n"])),
    )
    form, step = draw(st.sampled_from(["block", "flow", "spread"])), draw(st.sampled_from([1, -1]))
    order = draw(st.permutations(range(5)))

    def collection(key, brackets, entries):
        if form == "flow":
            return f"{key}: {brackets[0]}{', '.join(entries)}{brackets[1]}{comment}"
        if form == "spread":
            lines = "".join(f"{indent}{entry},{comment}\n" for entry in entries)
            return f"{key}: {brackets[0]}{comment}\n{lines}{indent}{brackets[1]}"
        dash = "- " if brackets == "[]" else ""
        return f"{key}:" + "".join(f"\n{indent}{dash}{entry}{comment}" for entry in entries)

    def write(version, commit, patches=()):
        values = {"version": version, "commit": commit}
        pin = [f"{key}:{gap}{quote}{value}{quote}" for key, value in values.items() if value][::step]
        listed = collection("patches", "[]", [quote + patch + quote for patch in patches]) if patches else ""
        parts = ["format: 1", "source: {git: lib}", "vendor: cache", collection("pin", "{}", pin), listed]
        return (start + "\n".join(filter(None, (parts[n] for n in order))) + end).replace("\n", newline)

    return write


@given(layouts(), tame_versions, commits, tame_versions, commits)
def test_only_the_pin_s_bytes_change(write, version, commit, new_version, new_commit):
    moved = edit.set_pin(write(version, commit), Pin(new_version, new_commit), "m")
    assert moved == write(new_version, new_commit)


@given(layouts(), st.none() | tame_versions, commits, st.lists(pins, min_size=1, max_size=3))
def test_any_pin_reads_back_and_no_comment_is_lost(write, version, commit, moves):
    text = original = write(version, commit, ["a.patch"])
    for pin in moves:
        text = edit.set_pin(text, pin, "m")
        assert parse_manifest(text, "m") == replace(parse_manifest(original, "m"), pin=pin)
        assert edit.set_pin(text, pin, "m") == text
    assert text.count("# né") == original.count("# né")
    assert ("\r" in text, "\n" in text.replace("\r\n", "")) == (
        "\r" in original,
        "\n" in original.replace("\r\n", ""),
    )


@given(layouts(), commits, st.lists(st.sampled_from("abcd"), unique=True), st.sets(st.sampled_from("abcd")))
def test_patches_are_added_and_dropped(write, commit, listed, dropped):
    text = edit.drop_patch(write("1.0", commit, listed), dropped.__contains__, "m")
    kept = tuple(patch for patch in listed if patch not in dropped)
    assert parse_manifest(text, "m").patches == kept
    assert parse_manifest(edit.add_patch(text, "new one.patch", "m"), "m").patches == (*kept, "new one.patch")


A, B, C = (f"sha256:{digit * 64}" for digit in "abc")
WHEEL = "format: 1\nsource: {pypi: lib}\nvendor: cache\npin:\n  version: 1.0\n"


@pytest.mark.parametrize(
    ("before", "digest", "after"),
    [
        (f"  digest: {A.upper()}\n", A, f"  digest: {A.upper()}\n"),
        ("", A, f"  digest: {A}\n"),
        ("  digest:\n", A, f"  digest: {A}\n"),
        ("", {"linux-x86_64": A}, f"  digest: {{linux-x86_64: {A}}}\n"),
        ("  digest: {}\n", A, f"  digest: {A}\n"),
        (
            f"  digest:\n    linux-x86_64: {A}\n    linux-aarch64: {B}\n",
            {"linux-x86_64": C},
            f"  digest:\n    linux-x86_64: {C}\n",
        ),
    ],
)
def test_digests(before, digest, after):
    assert edit.set_pin(WHEEL + before, Pin("1.0", digest=digest), "m") == WHEEL + after


def test_json_stays_json():
    data = {"format": 1, "source": {"git": "lib"}, "vendor": "cache", "pin": {"commit": "a" * 40}}
    text = edit.add_patch(edit.set_pin(json.dumps(data, indent="\t"), Pin("1.10", "b" * 40), "m"), "p", "m")
    assert json.loads(text) == data | {"pin": {"version": "1.10", "commit": "b" * 40}, "patches": ["p"]}


def test_a_value_that_another_shares_is_refused():
    text = WHEEL.replace("1.0", "&v 1.0") + "path: *v\n"
    with pytest.raises(BadInput, match="m:5: this value cannot be edited in place"):
        edit.set_pin(text, Pin("1.1"), "m")
