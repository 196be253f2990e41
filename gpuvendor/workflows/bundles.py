"""Building both sides of a question on one machine, and getting the verdict on another."""

from contextlib import ExitStack
from pathlib import Path

from gpuvendor.config.project import Project
from gpuvendor.executors.bundle import Bundle, packing
from gpuvendor.executors.bundle.archive import Contents
from gpuvendor.trials import running
from gpuvendor.trials.scope import Scope
from gpuvendor.trials.trial import Question
from gpuvendor.verdict.model import Report
from gpuvendor.workflows import judging


def pack(project: Project, question: Question | Report, scope: Scope, path: Path, *, thin: bool) -> Contents:
    if isinstance(question, Report):
        return packing.pack(path, question, (), (), thin)
    with ExitStack() as stack:
        return packing.pack(path, *running.prepare(stack, project, question, scope), thin)


def run(path: Path) -> Report:
    bundle = Bundle(path)
    plan = bundle.contents.plan
    return judging.finish(plan, bundle.jobs, bundle) if plan else bundle.contents.report
