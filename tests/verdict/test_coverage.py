"""A part is not the whole: the rules for project files that no trial speaks for."""

import pytest
from msgspec.structs import replace

from gpuvendor.verdict import coverage
from gpuvendor.verdict.graph import File, Form, Graph, PinFile, Process
from gpuvendor.verdict.model import CellReport, Change, Origin, Report, State
from gpuvendor.verdict.plan import Header, Inclusions, Rules
from gpuvendor.verdict.reach import Reach
from gpuvendor.verdict.results import Artifacts, BuildResult, Result, TargetResult

CHANGE = Change("lib", State("1"), State("2"))
INCLUSIONS = Inclusions(
    headers={"mma.h": Header(("jit/k.cuh",), ("mma.h",)), "all.h": Header(("b.cu",), ("mma.h", "core.h"))},
    sources=("a.cu", "b.cu"),
)
REPORT = Report(verdict="safe", cells=(CellReport("cuda", "cuda"),), project=Origin(cells=("cuda",)))


def built(names, is_listed=False):
    """A build that made one object of these sources and headers of the pin."""
    files = [
        File(name, pinned=(PinFile("lib", name),) if name.endswith(".h") else ()) for name in names.split()
    ]
    compiler = Process("cc", reads=tuple(range(len(files))), writes=(len(files),))
    graph = Graph((*files, File("a.o", form=Form.OBJECT)), (compiler,))
    return Reach(TargetResult(BuildResult(Result("passed"), Artifacts(is_listed=is_listed), graph)))


def change(*reaches, ignore=()):
    return coverage.with_gaps(CHANGE, INCLUSIONS, Rules({}, 0, ignore=dict.fromkeys(ignore, "why")), reaches)


def found(change, report=REPORT):
    return {finding.case: finding.code for finding in coverage.findings(report, change)}


@pytest.mark.parametrize(
    ("reaches", "ignore", "expected"),
    [
        ([built("a.cu b.cu all.h mma.h")], [], {}),
        ([built("a.cu mma.h core.h")], [], {}),  # all that all.h leads to was read
        ([built("a.cu b.cu all.h")], [], {"jit/k.cuh": "header-not-read"}),
        ([built("a.cu b.cu all.h")], ["jit/**"], {}),
        ([built("a.cu mma.h")], [], {"b.cu": "header-not-read"}),
        ([built("a.cu b.cu all.h"), built("mma.h", is_listed=True)], [], {}),
        ([built("a.cu all.h mma.h", is_listed=True)], [], {"b.cu": "source-not-listed"}),
        ([built("a.cu all.h mma.h", is_listed=True)], ["b.cu"], {}),
        ([built("a.cu b.cu all.h mma.h", is_listed=True)], [], {}),
        ([built("a.cu all.h mma.h", is_listed=True), built("a.cu all.h")], [], {}),
        ([built("a.cu all.h mma.h", is_listed=True), built("c.cu")], [], {"b.cu": "source-not-listed"}),
    ],
)
def test_the_cases(reaches, ignore, expected):
    assert found(change(*reaches, ignore=ignore)) == expected


def test_another_cell_may_close_a_gap_unless_it_is_optional():
    first, second = change(built("a.cu b.cu all.h")), change(built("mma.h"))
    two_cells = Origin(cells=("cuda", "rocm"))
    assert not found(first, replace(REPORT, project=two_cells))
    assert found(first, replace(REPORT, project=replace(two_cells, optional_cells=("rocm",))))
    assert not found(coverage.joined(first, [first, second]))
    assert found(coverage.joined(first, [first, change()])) == {"jit/k.cuh": "header-not-read"}
