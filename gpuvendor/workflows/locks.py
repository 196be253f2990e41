"""What a bump does to the project's environment files: it writes those that its new trial had."""

from collections.abc import Iterator, Mapping

from gpuvendor.config.environment import Environment
from gpuvendor.config.manifest import Pin
from gpuvendor.config.project import Dependency, Project
from gpuvendor.config.settings import Cell, Target
from gpuvendor.errors import BadInput, Unsolvable
from gpuvendor.sources import holders, managers, specifiers
from gpuvendor.sources.managers.base import Package
from gpuvendor.sources.project_files import Edited, Files
from gpuvendor.trials.layout import Layout
from gpuvendor.trials.trial import Trial
from gpuvendor.verdict.model import Report
from gpuvendor.worktree import materials, moves
from gpuvendor.worktree.moves import Rewrite


def _reached(project: Project, trial: Trial) -> dict[Environment, Target]:
    """The environments that hold a moved pin, each with one of its targets."""
    users = (target for target in project.settings.targets.values() if trial.moved.keys() & set(target.uses))
    return {target.installed_from: target for target in users if target.installed_from}


def judged_files(project: Project, trial: Trial) -> list[str]:
    """The files that the trial's environments came from, by their paths from the top of the repository."""
    files = Files(project)
    found = (managers.of(files, environment).own_files() for environment in _reached(project, trial))
    return sorted({files.from_top(name) for names in found for name in names})


def rewrites(project: Project, trial: Trial) -> dict[str, Rewrite]:
    found = {}
    for environment, target in _reached(project, trial).items():
        try:
            layout = Layout(trial, Cell(backend="host"), target)
        except Unsolvable as conflict:
            raise BadInput(
                f"the pin was not moved, since {environment.file} cannot be locked with it: {conflict}",
                "Change the requirement that is in the way, or bump both packages together.",
            ) from None
        for name, data in layout.environment_edits.items():
            found[name] = Rewrite(before=materials.read(project, name), after=data)
    return found


def _installed_versions(report: Report) -> dict[str, str]:
    """The packages that had to move on the new side, if all its environments agree."""
    seen: dict[str, set[str]] = {}
    for differing in (differing for cell in report.cells for differing in cell.forced.values()):
        for package, (_, version) in differing.items():
            seen.setdefault(package, set()).add(version)
    return {package: versions.pop() for package, versions in seen.items() if len(versions) == 1}


def _forced(project: Project, trial: Trial, files: Files, report: Report) -> Iterator[tuple[Dependency, Pin]]:
    installed = _installed_versions(report)
    reached = _reached(project, trial).keys()
    for name, dependency in project.dependencies.items():
        if name in trial.moved or not holders.of(files, dependency):
            continue
        if reached.isdisjoint(holders.environments(project, name)):
            continue
        label, version = dependency.pin.label, installed.get(Package.of(dependency.manifest.source).name)
        if locked := holders.other_version(files, dependency):
            yield dependency, locked.pin
        elif (
            version
            and not specifiers.is_same(label, version)
            and not holders.fixed_versions(files, dependency)
        ):
            yield dependency, Pin(version=holders.spelled_like(label, version))


def followers(
    project: Project, trial: Trial, written: Mapping[str, Rewrite], report: Report
) -> list[moves.Move]:
    """The moves of the other pins that the new release took along, so that their manifests stay true."""
    files = Edited(Files(project), {name: rewrite.after for name, rewrite in written.items()})
    return [
        moves.Move(old=dependency, new=dependency.changed(pin=pin), before=None, hashes={})
        for dependency, pin in _forced(project, trial, files, report)
    ]
