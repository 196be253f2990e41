"""Reading JUnit XML, on files that the real tools write."""

import os
import sys
from xml.etree.ElementTree import Element, SubElement, tostring

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuvendor.checks.formats import Unreadable, read_tests, reading
from tests.report.samples import quick


def outcomes(path):
    return {case: result.outcome for case, result in read_tests(path).items()}


def test_pytest(tmp_path, run):
    (tmp_path / "test_it.py").write_text("""
import pytest
@pytest.fixture
def bad_ending():
    yield
    raise OSError("teardown")
@pytest.mark.parametrize("n", [1, 2])
def test_size(n): assert n == 1, "too large"
def test_skip(): pytest.skip("no GPU")
@pytest.mark.xfail
def test_expected(): assert False
def test_ending(bad_ending): pass
""")
    run(sys.executable, "-m", "pytest", "--junitxml=r.xml", cwd=tmp_path, check=False)
    assert outcomes(tmp_path / "r.xml") == {
        "test_it.test_size[1]": "passed",
        "test_it.test_size[2]": "failed",
        "test_it.test_skip": "skipped",
        "test_it.test_expected": "skipped",
        "test_it.test_ending": "failed",
    }
    assert "too large" in read_tests(tmp_path / "r.xml")["test_it.test_size[2]"].detail


def test_ctest(tmp_path, run):
    (tmp_path / "CTestTestfile.cmake").write_text("""
add_test(good true)
add_test(bad sh -c "echo wrong sum; exit 1")
add_test(crash sh -c "kill -SEGV $$")
add_test(absent ./never-built)
add_test(skip sh -c "exit 77")
add_test(off true)
set_tests_properties(skip PROPERTIES SKIP_RETURN_CODE 77)
set_tests_properties(off PROPERTIES DISABLED ON)
add_test(said echo no GPU)
add_test(nowhere true)
add_test(unbuilt NOT_AVAILABLE)
add_test(greedy true)
set_tests_properties(said PROPERTIES SKIP_REGULAR_EXPRESSION "no GPU")
set_tests_properties(nowhere PROPERTIES WORKING_DIRECTORY never-made)
set_tests_properties(greedy PROPERTIES RESOURCE_GROUPS gpus:2)
""")
    (tmp_path / "gpus.json").write_text(
        '{"version": {"major": 1, "minor": 0}, "local": [{"gpus": [{"id": "0"}]}]}'
    )
    options = ("--output-junit", tmp_path / "r.xml", "--resource-spec-file", tmp_path / "gpus.json")
    run("ctest", *options, cwd=tmp_path, check=False)
    assert outcomes(tmp_path / "r.xml") == {
        "good": "passed",
        **dict.fromkeys(("bad", "crash", "absent", "nowhere", "unbuilt", "greedy"), "failed"),
        **dict.fromkeys(("skip", "off", "said"), "skipped"),
    }
    assert "wrong sum" in read_tests(tmp_path / "r.xml")["bad"].detail


def test_googletest(tmp_path, run):
    (tmp_path / "t.cpp").write_text("""
#include <gtest/gtest.h>
TEST(Sum, Good) { EXPECT_EQ(2, 2); }
TEST(Sum, Bad) { EXPECT_EQ(2, 3); EXPECT_EQ(4, 5); }
TEST(Sum, Skip) { GTEST_SKIP() << "no GPU"; }
TEST(Sum, DISABLED_Off) {}
""")
    log = run("g++", "t.cpp", "-lgtest_main", "-lgtest", "-pthread", cwd=tmp_path, check=False)
    if "gtest.h: No such file" in log:
        pytest.skip("GoogleTest is not installed")
    run(tmp_path / "a.out", "--gtest_output=xml:r.xml", cwd=tmp_path, check=False)
    found = outcomes(tmp_path / "r.xml")
    named = {"Sum.Good": "passed", "Sum.Bad": "failed", "Sum.Skip": "skipped", "Sum.DISABLED_Off": "skipped"}
    assert found == named


@quick
@given(st.lists(st.tuples(st.sampled_from(["a", "a #2", "a #3", "b", ""]), st.booleans())))
def test_no_case_hides_another(tmp_path_factory, cases):
    suite = Element("testsuite")
    for name, fails in cases:
        SubElement(SubElement(suite, "testcase", name=name), "failure" if fails else "system-out")
    path = tmp_path_factory.getbasetemp() / "repeats.xml"
    path.write_bytes(tostring(suite))
    assert [outcome == "failed" for outcome in outcomes(path).values()] == [fails for _, fails in cases]


@pytest.mark.parametrize(
    "text",
    [
        '<testsuite name="s" errors="1"><testcase name="a"/></testsuite>',
        '<testsuite name="s"><testcase name="a"/><error message="crashed"/></testsuite>',
        '<testsuite xmlns="urn:x"><testcase name="a"/><testcase name="s"><failure/></testcase></testsuite>',
    ],
)
def test_a_failure_in_an_odd_place_is_seen(tmp_path, text):
    (tmp_path / "r.xml").write_text(text)
    assert outcomes(tmp_path / "r.xml") == {"a": "passed", "s": "failed"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\n", "empty"),
        ('<testsuite><testcase name="a"/>', "not valid XML.*line 1"),
        ('<?xml version="1.0" encoding="none"?><testsuite/>', "not valid XML"),
        ("<html/>", "not JUnit"),
        ('<!DOCTYPE testsuite [<!ENTITY a "b">]><testsuite/>', "DTD"),
        pytest.param("<testsuite>" * 100_000, "limit of 64 levels", id="deep"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, text, cause):
    (tmp_path / "r.xml").write_text(text)
    with pytest.raises(Unreadable, match=cause):
        read_tests(tmp_path / "r.xml")


def test_a_missing_file_a_pipe_and_a_huge_file_are_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(reading.SIZE_LIMIT + 1)
    for name, cause in (("none", "GPUVENDOR_RESULT"), ("pipe", "GPUVENDOR_RESULT"), ("huge", "128 MiB")):
        with pytest.raises(Unreadable, match=cause):
            read_tests(tmp_path / name)
