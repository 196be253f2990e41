"""Finding the first release or commit that has a regression."""

from collections.abc import Sequence

from msgspec.structs import replace

from gpuvendor import sources
from gpuvendor.config.manifest import Pin
from gpuvendor.config.project import Dependency, Project
from gpuvendor.errors import BadInput
from gpuvendor.trials import trial
from gpuvendor.trials.scope import Scope
from gpuvendor.trials.trial import Question
from gpuvendor.verdict.model import FirstBad, Report
from gpuvendor.workflows.bisect.search import Ask, Search
from gpuvendor.workflows.comparison import Comparison


def between(project: Project, dependency: Dependency, good: Pin, bad: Pin, by_commit: bool) -> list[Pin]:
    """The releases or commits between the two ends, oldest first, without the ends themselves."""
    has_commits = dependency.manifest.source.traits.has_commits
    upstream = sources.upstream(project, dependency)
    scheme = upstream.scheme(good.version)
    low, high = (scheme.rank(pin.version or "") for pin in (good, bad))
    if low and high and low > high:
        raise BadInput(
            f"--good {good.label} is newer than --bad {bad.label}", "Give the older version as --good."
        )
    if by_commit and not has_commits:
        raise BadInput(f"--commits: {dependency.name} has no git source", "Leave it out.")
    if low and high and not by_commit:
        ranked = {
            rank: pin
            for pin in upstream.releases()
            if (rank := scheme.release(pin.label)) and low < rank < high
        }
        if ranked or not has_commits:
            return [ranked[rank] for rank in sorted(ranked)]
    if not has_commits:
        raise BadInput(f"{good.label} and {bad.label} cannot be put in order", "Give two releases.")
    commits = upstream.history().between(good.commit or "", bad.commit or "", "--first-parent")
    if not commits:
        raise BadInput(
            f"upstream has no commits that lead from {good.label} to {bad.label}",
            "Give the older one as --good.",
        )
    return [Pin(commit=commit) for commit in reversed(commits[1:])]


def bisect(
    project: Project, name: str, ends: tuple[str, str], scope: Scope, swaps: Sequence[str], *, by_commit: bool
) -> Report:
    dependency = project.dependency(name)
    compared = Comparison(project, swaps)
    good, bad = (trial.resolve(project, dependency, ref) for ref in ends)
    if good.is_same(bad):
        raise BadInput(f"--good and --bad are both {good.label}", "Give two versions.")
    typed_commit = any(
        ref.lower() in (pin.commit or "") for ref, pin in zip(ends, (good, bad), strict=True) if len(ref) >= 7
    )
    line = [good, *between(project, dependency, good, bad, by_commit or typed_commit), bad]
    swapped = {name: material.tree.name for name, material in compared.pins.swapped.items()}
    search = Search(project, compared.checkout, scope, swapped, good, bad, name)

    def ask(pin: Pin) -> Question | Report:
        return compared.question({name: (good, pin)})

    report = search.judge(name, good, bad, ask)
    if report.verdict != "unsafe":
        return search.without_fault(report)
    search.narrow(report)
    # Only the user's own options make the report partial; the search's narrowing does not.
    return search.ended(first_bad(search, dependency, line, ask, report), partial=report.partial)


def first_bad(
    search: Search, dependency: Dependency, line: Sequence[Pin], ask: Ask, report: Report, setting: str = ""
) -> Report:
    """Bisect a line of pins. The first is good, and `report` shows that the last is bad."""
    name = dependency.name
    low, high, report = search.halve(
        len(line) - 1, report, lambda number: search.judge(name, line[0], line[number], ask, setting)
    )
    first = line[high]
    if first.commit and not first.version:
        first = sources.upstream(search.project, dependency).named(first.commit)
    reason = (
        f"the first bad {'release' if first.version else 'commit'} of {name} is {first.label}, "
        f"after {line[low].label}: {report.reason}"
    )
    report = replace(
        report, reason=reason, first_bad=FirstBad(first.version, first.commit, first.local_digest, name)
    )
    if unjudged := ", ".join(pin.label for pin in line[low + 1 : high]):
        reason = (
            f"{first.label} is bad and {line[low].label} is good, "
            f"but the fault may have come with {unjudged}, which could not be judged"
        )
        return replace(report, verdict="inconclusive", reason=reason)
    return report
