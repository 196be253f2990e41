"""From built trials to a report: run the checks, apply the rules, and put the result in words."""

from collections.abc import Sequence

from gpuvendor.executors.job import Executor, Job
from gpuvendor.report import words
from gpuvendor.trials import running
from gpuvendor.verdict import decide, judge
from gpuvendor.verdict.model import Report
from gpuvendor.verdict.plan import Obstacle, Plan


def finish(plan: Plan, jobs: Sequence[Job], executor: Executor | None = None) -> Report:
    return words.worded(judge.judge(plan, running.check(jobs, executor)))


def blocked(report: Report, obstacles: Sequence[Obstacle]) -> Report:
    """The report of a question for which nothing could be built."""
    return words.worded(decide.blocked(report, obstacles))
