"""Made-up results of trials, so that a rule is tested without a process.

A path tells what its file is: `lib/...` is the pin's, `/...` is outside the project, and any other is the
project's. One that is written is an object if it ends in `.o`; a library, or one with no suffix, is linked.
"""

import pytest
from msgspec.structs import replace

from gpuvendor.config.settings import Gate
from gpuvendor.provenance.graphs import form_of
from gpuvendor.report import words
from gpuvendor.trials.running import rules
from gpuvendor.verdict import judge
from gpuvendor.verdict.graph import File, Form, Graph, Origin, PinFile, Process
from gpuvendor.verdict.model import BLOCKING, OPEN, CellReport, Change, Report, State
from gpuvendor.verdict.plan import Plan
from gpuvendor.verdict.results import (
    Artifacts,
    BuildResult,
    CheckResult,
    Result,
    Run,
    TargetResult,
    TrialResult,
    UsedPin,
)

PASSED = Result("passed")


def step(name, reads="", writes="", **more):
    """A process. `reads` and `writes` are paths with spaces between them."""
    return name, reads.split(), writes.split(), more


def pinned(*names):
    return tuple(PinFile("lib", name) for name in names)


def _file(path, is_written, facts):
    origin = Origin.OUTSIDE if path.startswith("/") else Origin.COPY
    if path.startswith("pipe:"):
        origin = Origin.PIPE
    form = form_of(path)
    if is_written and path.endswith(".o"):
        form = Form.OBJECT
    elif is_written and origin is not Origin.PIPE and (path.endswith((".a", ".so")) or "." not in path):
        form = Form.LINKED
    own = pinned(path.removeprefix("lib/")) if path.startswith("lib/") else ()
    return replace(File(path, origin, form, own), **facts)


def graph(*steps, files=None, **more):
    """`files` gives further facts by path. A process named like one of its inputs runs that file."""
    written = {path for _, _, writes, _ in steps for path in writes}
    paths = sorted(written.union(*(reads for _, reads, _, _ in steps)))
    processes = (
        Process(
            name=name,
            reads=tuple(map(paths.index, reads)),
            writes=tuple(map(paths.index, writes)),
            program=paths.index(name) if name in reads else None,
            **facts,
        )
        for name, reads, writes, facts in steps
    )
    found = (_file(path, path in written, (files or {}).get(path, {})) for path in paths)
    return Graph(tuple(found), tuple(processes), **more)


BUILDS_APP = graph(step("cc", "main.c lib/lib.h", "app"))
RUNS_APP = graph(step("sh"), step("app", "app", parent=0))


def command(cases=None, code=0, **more):
    """One run of a project's command. `cases` are those of its result file, as outcomes or results."""
    results = {
        name: Result(given) if isinstance(given, str) else given for name, given in (cases or {}).items()
    }
    has_failed = any(result.outcome == "failed" for result in results.values())
    code = code or int(has_failed)
    ending = Result("failed", f"exit code {code}", kind=f"exit code {code}") if code else PASSED
    return Run(results, command=ending, has_result_file=cases is not None, has_failed_case=has_failed, **more)


def side(*runs, build=BUILDS_APP, check=RUNS_APP, artifacts=None, pin=None, **more):
    """One trial of a target. By default it builds `app` from lib.h, and its one smoke run of that passes."""
    checks = {"smoke": CheckResult(runs or (command(),), check)} if check else {}
    used = replace(UsedPin("", moved=True, changed={"lib.h": Form.DATA}), **(pin or {}))
    return TargetResult(BuildResult(PASSED, artifacts or Artifacts(), build), {"lib": used}, checks, **more)


def plan(cells=("a",), gates=None, gate=None):
    gates = gates or {"app": ("build", "smoke")}
    required = tuple(CellReport(cell, "host", gates) for cell in cells)
    report = Report(verdict="inconclusive", changes=(Change("lib", State("1"), State("2")),), cells=required)
    moved = {cell: dict.fromkeys(gates, ("lib",)) for cell in cells}
    return Plan(report, rules(gate or Gate()), gates=gates, moved=moved)


def trial(*runs):
    """One that built against lib, and whose smoke gate gave these results in turn."""
    return TrialResult({"app": side(*map(Run, runs))})


def report(old, new):
    return words.worded(judge.judge(plan(), {"a": (old, new)}))


def judged(old, new, gate=None, **others):
    """The report on a move from 1.0.0 to 1.1.0. `others` are more targets, each the same on both sides."""

    def trial_of(target, label):
        targets = {"app": target, **others}
        return TrialResult(
            {
                name: replace(given, pins={"lib": replace(given.pins["lib"], label=label)})
                for name, given in targets.items()
            }
        )

    gates = {name: ("build", *target.checks) for name, target in {"app": new, **others}.items()}
    trials = trial_of(old, "v1.0.0"), trial_of(new, "v1.1.0")
    return words.worded(judge.judge(plan(gates=gates, gate=gate), {"a": trials}))


def outcome(old, new, gate=None, **others):
    """The codes that keep a move from being safe; or else the headline."""
    found = judged(old, new, gate, **others)
    codes = {finding.code.value for finding in found.findings if finding.status in (*BLOCKING, *OPEN)}
    return " ".join(sorted(codes)) or found.headline


def table(rows):
    """Parametrize a test by a dict, whose keys name the cases."""
    return pytest.mark.parametrize("case", rows.values(), ids=rows)
