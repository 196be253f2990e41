"""Finding the first release or commit that has a regression."""

from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from gpuvendor import sources
from gpuvendor.config.manifest import Pin
from gpuvendor.config.project import Dependency, Project
from gpuvendor.config.settings import GATES
from gpuvendor.errors import BadInput
from gpuvendor.sources.git import GitUpstream
from gpuvendor.system import cache, console, trees
from gpuvendor.trials import changes, trial
from gpuvendor.trials.scope import Scope
from gpuvendor.verdict.model import Report, Tried
from gpuvendor.verdict.results import COMMAND
from gpuvendor.workflows import comparison
from gpuvendor.workflows.comparison import Comparison


def _between(project: Project, dependency: Dependency, good: Pin, bad: Pin, by_commit: bool) -> list[Pin]:
    """From the good end to the bad, without the ends."""
    upstream = sources.upstream(project, dependency)
    scheme = upstream.scheme(good.version)
    low, high = (scheme.rank(pin.version or "") for pin in (good, bad))
    if low and high and low > high:
        raise BadInput(
            f"--good {good.label} is newer than --bad {bad.label}", "Give the older version as --good."
        )
    if by_commit and not isinstance(upstream, GitUpstream):
        raise BadInput(f"--commits: {dependency.name} has no git source", "Leave it out.")
    if low and high and not by_commit:
        ranked = {
            rank: pin
            for pin in upstream.releases()
            if (rank := scheme.release(pin.label)) and low < rank < high
        }
        if ranked or not isinstance(upstream, GitUpstream):
            return [ranked[rank] for rank in sorted(ranked)]
    if not isinstance(upstream, GitUpstream):
        raise BadInput(f"{good.label} and {bad.label} cannot be ranked", "Give two releases.")
    commits = upstream.history().between(good.commit or "", bad.commit or "", "--first-parent")
    if not commits:
        raise BadInput(
            f"upstream has no commits that lead from {good.label} to {bad.label}",
            "Give the older one as --good.",
        )
    return [Pin(commit=commit) for commit in reversed(commits[1:])]


def _narrowed(scope: Scope, report: Report) -> Scope:
    """Only what regressed, in the first gate where anything did."""
    regressed = report.regressions
    gate = next((gate for gate in GATES if any(finding.gate == gate for finding in regressed)), None)
    if not gate:
        return scope._replace(require="build")
    cells, targets, cases = (
        tuple(dict.fromkeys(column))
        for column in zip(
            *((each.cell, each.target, each.case) for each in regressed if each.gate == gate), strict=True
        )
    )
    whole = gate == "build" or COMMAND in cases
    return scope._replace(
        cells=cells, targets=targets, cases=() if whole else cases, require=gate, skip_smoke=gate == "perf"
    )


def _is_bad(report: Report, scope: Scope) -> bool | None:
    """None if this version cannot tell, as when it does not build and the search is for a wrong result."""
    gates = ("build", "static") if scope.require == "build" else (scope.require,)
    sought = [each for each in report.regressions if each.gate in gates]
    if any(not scope.cases or each.case != COMMAND for each in sought):
        return True
    return False if report.verdict == "safe" else None


def _progress(compared: Comparison, *question: object) -> Path:
    """Where an interrupted search keeps its verdicts, which hold only until the project changes."""
    own = {name: file for name, (_, file) in compared.checkout.files.items()}
    swapped = {name: material.tree.name for name, material in compared.pins.swapped.items()}
    return cache.note("bisect", compared.project.root, trees.name_of(own), swapped, *question)


def bisect(
    project: Project, name: str, ends: tuple[str, str], scope: Scope, swaps: Sequence[str], *, by_commit: bool
) -> Report:
    dependency, compared = project.dependency(name), Comparison(project, swaps)
    good, bad = (trial.resolve(project, dependency, ref) for ref in ends)
    if good.is_same(bad):
        raise BadInput(f"--good and --bad are both {good.label}", "Give two versions.")
    typed_commit = any(
        ref.lower() in (pin.commit or "") for ref, pin in zip(ends, (good, bad), strict=True) if len(ref) >= 7
    )
    line = [good, *_between(project, dependency, good, bad, by_commit or typed_commit), bad]
    record = _progress(compared, good, bad, name, scope)
    known = cache.load(record, dict[str, Report]) or {}
    tried: list[Tried] = []

    def judge(pin: Pin, within: Scope) -> Report:
        if (ref := pin.commit or pin.label) not in known:
            try:
                question = compared.question({name: (good, pin)})
            except BadInput as error:
                question = comparison.unanswerable(project, {name: (good, pin)}, "fetch", error.cause)
            known[ref] = comparison.answer(project, question, within)
            cache.store(record, console.cleaned(msgspec.to_builtins(known)))  # a name may not be UTF-8
        console.note(f"{name} {pin.label}: {known[ref].verdict}: {known[ref].reason}")
        tried.append(Tried(name, changes.state(pin), known[ref].verdict, known[ref].reason))
        return known[ref]

    report = judge(bad, scope)
    if report.verdict != "unsafe":
        record.unlink(missing_ok=True)
        why = "the ends do not differ" if report.verdict == "safe" else "the ends are not shown to differ"
        return replace(report, verdict="inconclusive", reason=f"{why}: {report.reason}", tried=tuple(tried))
    is_partial = report.partial  # by the user's wish, and not by the narrowing below
    narrow, low, high, mute = _narrowed(scope, report), 0, len(line) - 1, set[int]()
    while untried := [number for number in range(low + 1, high) if number not in mute]:
        middle = untried[len(untried) // 2]
        step = judge(line[middle], narrow)
        if (is_bad := _is_bad(step, narrow)) is None:
            mute.add(middle)
        elif is_bad:
            high, report = middle, step
        else:
            low = middle
    record.unlink(missing_ok=True)
    upstream, first = sources.upstream(project, dependency), line[high]
    if isinstance(upstream, GitUpstream) and first.commit and not first.version:
        first = upstream.named(first.commit)
    reason = (
        f"the first bad {'release' if first.version else 'commit'} of {name} is {first.label}, "
        f"after {line[low].label}: {report.reason}"
    )
    report = replace(
        report, reason=reason, tried=tuple(tried), first_bad=changes.state(first), partial=is_partial
    )
    if unjudged := ", ".join(pin.label for pin in line[low + 1 : high]):
        reason = (
            f"{first.label} is bad and {line[low].label} is good, "
            f"but the fault may have come with {unjudged}, which could not be judged"
        )
        return replace(report, verdict="inconclusive", reason=reason)
    return report
