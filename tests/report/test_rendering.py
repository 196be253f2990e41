"""Each form of a report says all that matters, and keeps outside text as text."""

import json
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from gpuvendor.checks.formats import read_tests
from gpuvendor.errors import BadInput
from gpuvendor.report import document, files, html, junit, markdown, message, plot, terminal
from gpuvendor.verdict.model import EXIT_CODES, Finding, Measure, Report, State, Tried
from tests.report.samples import REPRODUCE, filled_with, quick, screen, texts, timed, unsafe


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(source)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, *(name for name, _ in attrs)))

    def handle_data(self, data):
        self.text += data


def on_github(report):
    cmark = pytest.importorskip("cmarkgfm")
    return Page(
        cmark.github_flavored_markdown_to_html(markdown.render(report), cmark.Options.CMARK_OPT_UNSAFE)
    )


FORMS = [screen, markdown.render, junit.render, html.render, message.render, document.dumps]


@pytest.mark.parametrize("form", FORMS)
def test_each_form_holds_the_facts(form):
    text = form(unsafe())
    facts = [
        "unsafe",
        "v1.15.0",
        "v1.16.0",
        "sdpa/bwd/s129",
        "12 NaN",
        "sdpa/fwd/s1",
        "cuda-clang",
        "13.0.88",
    ]
    facts += ["H100", "580.159", "9.19.0", "LICENSE.txt", "scatter", "graph.h", "/compare/"]
    assert [fact for fact in facts if fact not in text] == []
    assert form is screen or "Speed up the backward pass" in text


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("verdict", EXIT_CODES)
def test_a_bare_report_renders(form, verdict):
    text = form(Report(verdict=verdict, reason="the reason"))
    assert verdict in text
    assert form is junit.render or "the reason" in text


@pytest.mark.parametrize("form", FORMS)
def test_no_form_shows_a_credential(form):
    assert "hunter2" not in form(filled_with("https://me:hunter2@example.org/x"))


@pytest.mark.parametrize("form", FORMS)
@quick
@given(st.tuples(*[st.floats() | st.none()] * 5))
def test_any_numbers_render(form, numbers):
    old, *rest = numbers
    finding = Finding("cell", "target", "perf", "odd", "regressed", measure=Measure("time", old, 1.0, *rest))
    assert "odd" in form(Report(verdict="unsafe", findings=(finding,)))


def test_the_terminal_leads_with_the_verdict_and_folds_the_rest():
    report = unsafe()
    many = tuple(
        replace(timed(f"slow/{n}", "regressed", 1.1 + n / 1000), reproduce=f"x {n}") for n in range(300)
    )
    for findings in (report.findings, report.findings + many):
        text = screen(replace(report, findings=findings))
        assert text.startswith(f"unsafe: {report.reason}\n")
        assert len(text.splitlines()) <= terminal.HEIGHT
        assert (
            text.index(REPRODUCE) < text.index("Warnings") < text.index("Fixed") < text.index("Not covered")
        )
        assert "400 passed" in text
        assert "conv/fwd/n7" not in text
    assert "Regressed (302;" in text
    assert "slow/299" in text


def test_the_terminal_shows_the_times_of_one_pin():
    measures = (Measure("time", None, 1.5e-4), Measure("workspace", None, 2048))
    findings = tuple(Finding("cuda", "kernels", "perf", "conv", "passed", measure=m) for m in measures)
    assert re.search(r"conv +150 us +2 KiB", screen(Report(verdict="passed", findings=findings)))


def test_the_terminal_shows_a_bisection():
    tried = tuple(Tried("lib", State(f"v{n}"), "unsafe" if n > 3 else "safe", "why") for n in range(8))
    text = screen(Report(verdict="unsafe", tried=tried, first_bad=State("v4", "c" * 40)))
    assert text.splitlines()[1] == f"First bad: v4 ({'c' * 40})"
    assert all(f"lib {step.pin.label}: {step.verdict}" in text for step in tried)


@quick
@given(texts)
def test_text_cannot_steer_a_terminal_or_a_commit(text):
    shown, commit = screen(filled_with(text)), message.render(replace(filled_with(text), accepted=None))
    assert not re.search(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]", shown + commit)
    assert not re.search(r"^\s*::", shown, re.MULTILINE)
    assert not re.search(r"^#|^---|#\d|(?<!\w)@\w", commit, re.MULTILINE)
    assert commit.split("\n")[1] == ""


@pytest.mark.parametrize("parsed", [on_github, lambda report: Page(html.render(report))], ids=["md", "html"])
@quick
@given(texts)
def test_text_adds_no_markup(parsed, text):
    page = parsed(filled_with(f"a{text}z"))
    harmless = parsed(filled_with("a"))
    assert set(page.tags) == set(harmless.tags)
    assert page.tags.count(("details",)) == harmless.tags.count(("details",))
    if text.isprintable() and "  " not in text:
        assert f"a{text}z a{text}z perf a{text}z" in page.text


@quick
@given(texts)
def test_text_survives_xml_and_json(text):
    report = filled_with(f"a{text}")
    names = {case.get("name") for case in ElementTree.fromstring(junit.render(report)).iter("testcase")}
    cases = {finding["case"] for finding in json.loads(document.dumps(report))["findings"]}
    assert len(cases) == 1
    assert cases <= names
    assert not text.isprintable() or cases == {f"a{text}"}


@pytest.mark.parametrize("unit", ["x", "`", "\U0001f600"])
def test_markdown_fits_github(unit):
    page = markdown.render(filled_with(unit * 600, copies=60))
    assert len(page.encode()) <= 65_536
    assert "Regressed (60)" in page
    assert "more, in the JSON" in page


def test_junit_fails_where_the_verdict_does(tmp_path):
    files.save(unsafe(passing=1), tmp_path / "r.xml")
    results = {case: result.outcome for case, result in read_tests(tmp_path / "r.xml").items()}
    assert {case for case, outcome in results.items() if outcome == "failed"} == {
        "gpuvendor.verdict",
        "cuda-gcc.kernels.smoke.sdpa/bwd/s129",
        "cuda-gcc.kernels.perf.sdpa/fwd/s128",
        "cuda-gcc.kernels.perf.sdpa/fwd/s256",
    }
    assert results["gpuvendor.not-covered.cuda-clang"] == results["rocm.kernels.smoke.smoke"] == "skipped"


def test_the_page_is_self_contained_and_plots_each_case():
    tags = Page(html.render(unsafe())).tags
    assert [tag for tag in tags if {"script", "link", "src", "href"} & set(tag)] == [("a", "href", "rel")]
    assert sum(tag[0] == "circle" for tag in tags) == 11
    (drawn,) = plot.plots(unsafe())
    worst, noisy, *_, best = drawn.rows
    assert 50 < worst.limit < worst.low < worst.ratio < worst.high < 100
    assert noisy.low < noisy.limit < noisy.high
    assert best.high < 50


def test_the_commit_message():
    report = unsafe()
    change = replace(report.changes[0], log=("abc1234 Fixes #12 [skip ci]",), commits=300)
    lines = message.render(replace(report, changes=(change,), accepted="tracked in #7")).splitlines()
    assert lines[:4] == [
        "Bump frontend from v1.15.0 to v1.16.0",
        "",
        f"Verdict: unsafe: {report.reason}",
        "Accepted: tracked in #7",
    ]
    assert lines[-2:] == ["  abc1234 Fixes # 12 (skip ci)", "  ... and 299 more commits"]


def test_json_reads_back(tmp_path):
    files.save(unsafe(), tmp_path / "new folder/r.JSON")
    assert document.load(tmp_path / "new folder/r.JSON") == unsafe()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b"", "empty"),
        (b'{"format": 1, "verdict": "sa', "not a report"),
        (b'{"format": 1, "verdict": "safe", "reason": "\xff"}', "not a report"),
        (b'{"verdict": "safe"}', "format"),
        (b'{"format": 2, "verdict": 7}', "format 2"),
        (b'{"format": 1, "verdict": "fine"}', r"\$\.verdict"),
        pytest.param(b'{"format": 1, "x": ' + b"[" * 100_000, "nested", id="deep"),
    ],
)
def test_a_bad_report_is_refused(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "r.json").write_bytes(content)
    with pytest.raises(BadInput, match=rf"r\.json.*{cause}") as refusal:
        document.load(tmp_path / "r.json")
    assert refusal.value.remedy


@pytest.mark.parametrize("name", ["r.txt", "folder.md", "file/r.md"])
def test_a_bad_destination_is_refused(tmp_path, name):
    (tmp_path / "folder.md").mkdir()
    (tmp_path / "file").touch()
    with pytest.raises(BadInput, match=name):
        files.save(Report(verdict="safe"), tmp_path / name)


def test_timings_left_open_crowd_no_unsafe_verdict():
    ratios = (("fine", 1.01), ("fine", 1.02), ("slow", 1.05), ("slow", 1.01))  # two metrics of each case
    report = replace(unsafe(), findings=tuple(timed(case, "undecided", ratio) for case, ratio in ratios))
    text = screen(report)
    assert ("perf fine" in text, "perf slow" in text, "not sampled to the end: 1" in text) == (
        False,
        True,
        True,
    )
    assert "perf fine" in screen(replace(report, verdict="inconclusive"))
