"""Of the packages that moved in a project's environment and have no manifest, the one at fault.

One release often demands exact versions of others, so no tool would lock them apart. Each trial here has
the old environment, with some packages taken from the new one as they are.
"""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from gpuvendor.config.manifest import Pin
from gpuvendor.config.project import Project
from gpuvendor.sources.managers.base import Package
from gpuvendor.trials.trial import Question
from gpuvendor.verdict.model import FirstBad, Report
from gpuvendor.workflows.bisect.search import Search

Moves = dict[str, tuple[str, str]]  # by package, its old version and its new


def moved(project: Project, whole: Question, report: Report) -> Moves:
    """The packages that both sides installed, at different versions, apart from the pins on trial."""
    pinned = {Package.of(material.dependency.manifest.source).name for material in whole.new.moved.values()}
    found: Moves = {}
    for cell in report.cells:
        for target, differing in cell.forced.items():
            if project.settings.targets[target].environment:
                found |= {name: versions for name, versions in differing.items() if all(versions)}
    return {name: found[name] for name in sorted(found.keys() - pinned)}


def culprit(search: Search, moves: Moves, ask: Callable[[Sequence[str]], Question]) -> Report | None:
    """Move more and more of the packages, by halves. None if all of them together are not shown to be bad."""
    names = list(moves)

    def judge(chosen: Sequence[str]) -> Report:
        old, new = (Pin(version=version) for version in moves[chosen[-1]])
        setting = " ".join(chosen)
        label = chosen[-1] if len(chosen) == 1 else f"{len(chosen) - 1} more and {chosen[-1]}"
        return search.judge(label, old, new, lambda _: ask(chosen), setting)

    if not names or not search.is_bad(report := judge(names)):
        return None
    good, bad, report = search.halve(len(names), report, lambda count: judge(names[:count]))
    if bad - good > 1:
        reason = f"the fault came with {' or '.join(names[good:bad])}, which could not be judged apart"
        return replace(report, verdict="inconclusive", reason=f"{reason}: {report.reason}")
    name = names[good]
    old, new = moves[name]
    reason = f"the fault came with {name}, which moved from {old} to {new}"
    if good and search.is_bad(judge([name])) is False:
        reason += ", and shows only together with other moved packages"
    return replace(report, reason=f"{reason}: {report.reason}", first_bad=FirstBad(new, None, None, name))
