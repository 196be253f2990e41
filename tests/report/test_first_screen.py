"""What a maintainer reads first: short kernel names, licence terms, causes, and the next command."""

import random
import re
import shlex
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from gpuvendor.analysis import licence_terms
from gpuvendor.report import html, junit, markdown, merge, outline, words
from gpuvendor.system import cache, trees
from gpuvendor.verdict import judge, kernel_names
from gpuvendor.verdict.codes import Code
from gpuvendor.verdict.model import (
    BuildChange,
    CellReport,
    Change,
    Finding,
    Instructions,
    KernelChange,
    KernelCounts,
    Report,
    State,
    Usage,
)
from tests.report.samples import REPRODUCE, quick, screen, timed, unsafe
from tests.support import Folder
from tests.verdict import trials

GEMM = (
    "lib::Kernel<lib::gemm::Gemm<lib::Mma<lib::Shape<{}, 128, 32>, lib::Iterator<{}, lib::layout::RowMajor, "
    "(lib::Cache::Kind)1>, lib::Epilogue<lib::Array<float, 8, false>, lib::NoPermute> >, false> >(Params)"
).format
CACHED = f"/cache/slots/{'0' * 24}-1/work/source/"
TERMS = "Copyright (c) 2017 - 2024 Tiles Inc.\n\nYou may use it\nuntil 2030. Keep this notice.\n"


def unfolded(report):
    """Each form, without what a reader must click for."""
    page = html.render(report).partition("<body>")[2]
    folds = r'(?s)<details( class="\w+")?>.*?</details>'
    return screen(report), re.sub(folds, "", markdown.render(report)), re.sub(folds, "", page)


def test_a_kernel_is_named_by_what_tells_it_apart():
    expected = {
        GEMM(64, "float"): "Kernel<Gemm, ..., Shape<64, 128, 32>, ...>",
        GEMM(128, "float"): "Kernel<Gemm, ..., Shape<128, 128, 32>, ..., float, ...>",
        GEMM(128, "lib::half_t"): "Kernel<Gemm, ..., Shape<128, 128, 32>, ..., half_t, ...>",
        "(anonymous namespace)::pad(lib::half_t const*, int)": "pad",
        "gv::gather<float, 4>(float*, long)": "gather<float, 4>",
        "fill(int*)": "fill(int*)",
        "fill(float*)": "fill(float*)",
        "a::copy()": "copy() #1",
        "b::copy()": "copy() #2",
    }
    assert kernel_names.shortened(expected) == expected


@quick
@given(st.lists(st.lists(st.sampled_from([*"<>(),f1 ", "::", " #1", "long" * 20]), max_size=9).map("".join)))
def test_any_names_stay_apart_and_short(names):
    short = kernel_names.shortened(names)
    assert len(set(short.values())) == len(set(names))
    assert all(len(short[name]) <= kernel_names.WIDTH + 4 for name in names)
    assert short == kernel_names.shortened(reversed(names))


def test_spills_and_licences_bury_no_regression_and_the_page_has_whole_names():
    report, names = unsafe(), [GEMM(rows, "float") for rows in range(40)]
    kernels = tuple(KernelChange(name, "sm_90", Usage(9, 0, 0), Usage(9, 8, 0), False) for name in names)
    noise = [Finding("cuda-gcc", "kernels", "static", f"spill/sm_90/{name}", "warning") for name in names]
    noise += [
        Finding("", "", "static", f"licence/a/{n}/LICENSE", "warning", "it is new", code=Code.LICENCE)
        for n in range(30)
    ]
    cell = replace(report.cells[0], builds=(BuildChange("kernels", 1, 1, 1, 1, kernels),))
    report = replace(report, findings=(*noise, *report.findings), cells=(cell,))
    for text in unfolded(report):
        assert "NoPermute" not in text and 0 < text.count("spill/") <= 4
        assert "a: 0/LICENSE (it is new), 1/LICENSE" in text and "and 24 more" in text
        assert text.index("12 NaN") < text.index("spill/") < text.index("frontend: LICENSE.txt")
        assert "Not for sale" not in text
        assert "conv/fwd/n7" not in text
    assert html.render(report).count("NoPermute") == 40
    assert "+ Not for sale." in html.render(report) and "+ Not for sale." in markdown.render(report)


def test_a_failure_that_quotes_a_new_message_says_so():
    report, rule = unsafe(), "Stats must be packed."
    change = replace(report.changes[0], new_messages=("plan.h: no plan was built", f"sdpa.h: {rule}"))
    refused = Finding("cuda-gcc", "kernels", "smoke", "sdpa", "regressed", f"refused: {rule}", REPRODUCE)
    for text in unfolded(replace(report, changes=(change,), findings=(refused,))):
        assert "this message is new in frontend v1.16.0, in sdpa.h" in text and "plan.h" not in text
    for text in unfolded(replace(report, verdict="safe", changes=(change,), findings=report.findings[:1])):
        assert text.index(rule) < text.index("no plan was built")


def terms(old, new):
    def tree(files):
        Folder(folder := cache.temporary()).write(files)
        return trees.adopt(folder)

    return licence_terms.changed(tree(old), tree(new))


@pytest.mark.parametrize(
    ("new", "told"),
    [
        ({"LICENSE": TERMS.replace("2017 - 2024", "2017-2023, 2025-present")}, {}),
        ({"licenses/LICENSE.txt": TERMS.replace("2024", "2025")}, {}),
        ({"LICENSE": TERMS.replace("2030", "2025")}, {"LICENSE": "- You may use it until 2030.\n+ You may"}),
        ({"LICENSE": TERMS.replace("Tiles", "Other")}, {"LICENSE": "+ Copyright (c) Other Inc."}),
        ({"LICENSE": TERMS, "EULA": "Pay.\n"}, {"EULA": "it is new\n+ Pay."}),
        ({"COPYING": "Pay.\n"}, {"COPYING": "it is new", "LICENSE": "it was removed"}),
        ({"LICENSE": TERMS, "docs/algorithms/copying.rst": "Copying\n=======\nCopies a range.\n"}, {}),
        ({"LICENSE": TERMS, "docs/copying.rst": TERMS}, {"docs/copying.rst": "it is new"}),
    ],
)
def test_only_a_change_of_terms_is_told(new, told):
    found = terms({"LICENSE": TERMS}, new)
    assert found.keys() == told.keys() and all(told[name] in found[name].difference for name in told)


def test_a_licence_change_is_one_line_that_names_the_files_and_their_licences():
    mit = (Path(__file__).parents[2] / "LICENSE").read_text()
    changed = terms({"LICENSE": mit, "NOTICE": "Thanks."}, {"LICENSE": TERMS, "old/LICENSE.MIT": mit})
    unworded = judge.judge(replace(trials.plan(cells=()), licences={"lib": changed}), {})
    line = "lib: LICENSE (MIT -> own terms), NOTICE (removed, own terms), old/LICENSE.MIT (new, MIT)"
    assert f"Changed licence terms\n  {line}\n" in screen(words.worded(unworded))


def test_a_case_is_counted_once_and_as_passed_only_if_all_its_metrics_passed():
    statuses = {"a": ("passed", "passed"), "b": ("passed", "undecided"), "c": ("improved", "ignored")}
    findings = tuple(timed(case, status, 1.0) for case, both in statuses.items() for status in both)
    whole_gate = Finding("cuda-gcc", "kernels", "perf", "", "passed")
    text = screen(replace(unsafe(), verdict="inconclusive", findings=(*findings, whole_gate)))
    assert "1 of 3 perf cases passed on H100." in text
    assert "perf 1 undecided, 1 ignored, 1 passed" in text
    assert "Passed (1)" in html.render(replace(unsafe(), findings=findings[:2]))


CELLS = CellReport("gpu", "cuda", gpu="H100"), CellReport("cpu", "host")
COUNTS = {
    "a new case is neither": (["gpu passed", "gpu added"], "1 smoke case passed on H100."),
    "a kernel is no test": (
        ["gpu passed", "gpu undecided kernel-not-launched"],
        "1 smoke case passed on H100.",
    ),
    "all fail in one cell": (["gpu passed", "cpu regressed"], "1 of 2 smoke cases passed on H100."),
    "some had no GPU": (["gpu passed", "cpu passed"], "2 smoke cases passed, 1 of them on H100."),
    "none had": (["gpu regressed", "cpu passed"], "1 of 2 smoke cases passed, none of them on H100."),
}


@trials.table(COUNTS)
def test_the_first_line_counts_the_tests_that_were_compared_and_where(case):
    rows, expected = case
    findings = (
        Finding(cell, "app", "smoke", f"t{number}", status, code=Code(code[0]) if code else Code.NONE)
        for number, (cell, status, *code) in enumerate(map(str.split, rows))
    )
    assert outline.summary(Report(verdict="unsafe", findings=tuple(findings), cells=CELLS)) == [expected]


def test_the_last_of_several_moves_does_not_speak_for_all():
    ran = replace(CELLS[0], kernels={"app": KernelCounts(4, 3, 3)})
    built = replace(CELLS[0], gpu="", kernels={"app": KernelCounts(4, 0)})
    passed = (Finding("gpu", "app", "smoke", "t", "passed"),)
    reports = {
        "a": Report(verdict="safe", cells=(ran,), findings=passed),
        "b": Report(verdict="unsafe", cells=(built,)),
    }
    merged = merge.of_dependencies(reports, dict.fromkeys(reports, State("1")))
    assert outline.summary(merged) == ["1 smoke case passed on H100."]


def test_a_kernels_loss_comes_before_upstreams_refusals_unless_it_was_timed():
    old, new = (Usage(32, 0, 0, Instructions(100, matrix=count)) for count in (8, 0))
    build = BuildChange("app", 1, 1, 1, 1, (KernelChange("gemm", "sm_90", old, new, False),))
    change = Change("lib", State("1"), State("2"), new_messages=("lib.h: Expected sparse iter",))
    report = Report(verdict="safe", changes=(change,), cells=(replace(CELLS[0], builds=(build,)),))
    for text in (*unfolded(report), junit.render(report)):
        assert text.index("lost its matrix instructions") < text.index("Expected sparse iter")
    assert screen(report).count("Changed kernels") == 1
    measured = replace(timed("gemm", "passed", 1.0), cell="gpu", target="app")
    text = screen(replace(report, findings=(measured,)))
    assert text.index("Expected sparse iter") < text.index("Changed kernels")


def test_no_form_but_json_gives_a_build_time_which_is_one_sample():
    assert not any(
        "44.5" in text for text in (screen(unsafe()), markdown.render(unsafe()), html.render(unsafe()))
    )


@pytest.mark.parametrize("seed", range(10))
def test_no_layout_is_a_change_of_terms_and_any_word_is(seed):
    draw, words = random.Random(seed), TERMS.split()
    reflowed = "\ufeff" + "".join(word + draw.choice([" ", "\r\n", "\n\n\t", "  "]) for word in words)
    assert terms({"LICENSE": TERMS}, {"LICENSE": reflowed}) == {}
    words.insert(draw.randrange(len(words)), "not")
    assert "not" in terms({"LICENSE": TERMS}, {"LICENSE": " ".join(words)})["LICENSE"].difference


def test_each_bump_ends_with_the_command_that_comes_next(project, upstream):
    def follow(run):
        program, *arguments = shlex.split(run.out.splitlines()[-1])
        assert program == "gpuvendor"
        return arguments

    project.with_library(upstream)
    search = follow(project.run("bump", "lib", "--report", project.root / "../r.md", code=1))
    assert search == ["bump", "lib", "--newest-safe"]
    assert "gpuvendor bump lib --newest-safe" in project.read("../r.md").partition("Regressed")[0]
    move = follow(project.run("bump", "lib", "--to", "v1.1", "--dry-run"))
    assert move == ["bump", "lib", "--to", "v1.1"]
    tests = follow(project.run(*search, "--require", "build"))
    assert tests == ["compare", "lib", "v1.0", "v1.2"]
    project.run(*tests, code=1)


def test_after_a_move_that_needed_an_edit_the_next_command_has_the_old_code(project, upstream):
    upstream.release("v2.0", {"lib.h": "static int result(void) { return 42; }\n"})
    project.with_library(upstream)
    project.write({"main.c": '#include "lib.h"\nint main(void) { return result() != 42; }\n'})
    moved = project.run("bump", "lib", "--to", "v2.0", "--require", "build", "--commit")
    assert project.run(*shlex.split(moved.out.splitlines()[-1])[1:]).out.startswith("safe")


def test_tests_with_one_cause_and_the_metrics_of_one_case_are_one_entry():
    failures = [
        Finding("host", "app", "smoke", case, "regressed", f"no foo in {CACHED}{file}")
        for case, file in (("a", "one.py"), ("b", "two.py"), ("c", "one.py"))
    ]
    slow = timed("slow", "regressed", 2.0)
    items = replace(slow, measure=replace(slow.measure, metric="items", old=0.002, new=0.004))
    report = replace(unsafe(), findings=(*failures, slow, items))
    [section] = [section for section in outline.findings(report) if section.title == "Regressed"]
    first, second, timing = section.entries
    assert (first.title, first.lines) == ("host app smoke a and 1 more", ("no foo in one.py", "also c"))
    assert second.title == "host app smoke b"
    assert "items 500/s -> 250/s, time for each +100.0%" in timing.lines[-1]
    assert all("Regressed (4)" in form for form in unfolded(report))
    assert "/slots/" not in junit.render(report)


def test_the_command_is_no_case_beside_those_that_it_declares():
    cases = (("a", "passed"), ("b", "passed"), ("(command)", "undecided"))
    findings = tuple(Finding("host", "app", "smoke", case, status) for case, status in cases)
    assert outline.summary(Report(verdict="inconclusive", findings=findings))[0].startswith(
        "2 smoke cases passed"
    )
