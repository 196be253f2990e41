"""Made-up results of trials, so that a rule is tested without a process."""

from gpuvendor.config.settings import Gate
from gpuvendor.trials.running import rules
from gpuvendor.verdict import judge
from gpuvendor.verdict.model import CellReport, Change, Report, State
from gpuvendor.verdict.plan import Plan
from gpuvendor.verdict.results import (
    BuildResult,
    CheckResult,
    PinUse,
    Result,
    Run,
    TargetResult,
    TrialResult,
    UsedPin,
)


def plan(cells=("a",)):
    required = tuple(CellReport(cell, "host", {"app": ("build", "smoke")}) for cell in cells)
    report = Report(verdict="inconclusive", changes=(Change("lib", State("1"), State("2")),), cells=required)
    return Plan(
        report, rules(Gate()), {"app": ("build", "smoke")}, {cell: {"app": ("lib",)} for cell in cells}
    )


def trial(*runs):
    """One that built against lib, and whose smoke command gave these results in turn."""
    checks = {"smoke": CheckResult(tuple(map(Run, runs)))}
    return TrialResult(
        {
            "app": TargetResult(
                BuildResult(Result("passed"), uses={"lib": PinUse(("lib.h",))}),
                {"lib": UsedPin("1", moved=True)},
                checks,
            )
        }
    )


def report(old, new):
    return judge.judge(plan(), {"a": (old, new)})
