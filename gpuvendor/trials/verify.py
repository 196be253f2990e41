"""The pins that differ from a revision's, wherever they were moved: a manifest, a gitlink or another file."""

from collections.abc import Sequence
from typing import NamedTuple

from gpuvendor import sources
from gpuvendor.config import revision
from gpuvendor.config.manifest import Pin
from gpuvendor.config.project import Dependency, Project
from gpuvendor.errors import BadInput
from gpuvendor.system import git, trees
from gpuvendor.trials import checkout, comparison, scope
from gpuvendor.trials.comparison import Question
from gpuvendor.trials.trial import Pins, Trial
from gpuvendor.vendor import materials, moves, other_pins, patches, survey
from gpuvendor.verdict.model import Finding, Report


class _Said(NamedTuple):
    """All that one revision says of a dependency."""

    dependency: Dependency
    refs: dict[str, str]  # by place: the gitlink and the values in other files
    dissent: list[str]  # the places that do not agree with the manifest
    patches: list[bytes]

    @property
    def content(self) -> tuple[object, ...]:
        manifest = self.dependency.manifest
        return manifest.source, manifest.pin, manifest.include, self.patches


def _said(project: Project, dependency: Dependency, gitlink: str | None, read: materials.Reader) -> _Said:
    refs, dissent = {}, []
    if gitlink and dependency.manifest.vendor == "submodule":
        refs["the gitlink"] = gitlink
        dissent += ["the gitlink"] * (gitlink != dependency.pin.commit)
    for number, claim in enumerate(survey.claims(project, dependency, read)):
        refs[place := f"{claim.file} (value {number + 1})"] = claim.value
        dissent += [place] * (claim.kind not in other_pins.HASHES and not claim.agrees(dependency.pin))
    return _Said(dependency, refs, dissent, [read(patch) for patch in dependency.manifest.patches])


def _pin_in_force(project: Project, said: _Said, places: Sequence[str]) -> Pin:
    upstream = sources.upstream(project, said.dependency)
    pins = [upstream.resolve(ref) for ref in dict.fromkeys(said.refs[place] for place in places)]
    if not all(pin.is_same(pins[0]) for pin in pins):
        stated = "; ".join(f"{place} says {said.refs[place]}" for place in places)
        raise BadInput(f"{said.dependency.name} is pinned to several versions: {stated}", "Make them agree.")
    return pins[0] if pins else said.dependency.pin


def _gitlink(project: Project, dependency: Dependency, staged: dict[str, str]) -> str | None:
    return staged.get(project.from_top(dependency.manifest.path or "."))


def question(project: Project, base: str) -> Question | Report:
    with revision.at(project, base) as before:
        assert project.repository
        stated, gitlinks = before.dependencies(), project.repository.gitlinks()
        by_source = {
            each.manifest.source: each for name, each in stated.items() if name not in project.dependencies
        }
        pairs: dict[str, tuple[Dependency, Dependency]] = {}
        notes: list[str] = []
        findings: list[Finding] = []
        for name, dependency in project.dependencies.items():
            earlier = stated.get(name) or by_source.get(dependency.manifest.source)
            if not earlier and not _was_pinned(project, dependency, before):
                notes.append(f"{name} is new since {base}, so there is nothing to compare it with")
                continue
            stated[name] = earlier = (
                Dependency(name, earlier.file, earlier.manifest)
                if earlier
                else dependency.changed(patches=())
            )
            old = _said(project, earlier, before.gitlink(earlier.manifest.path or "."), before.read)
            new = _said(
                project,
                dependency,
                _gitlink(project, dependency, gitlinks),
                lambda file: materials.read(project, file),
            )
            if (old.content, old.refs) == (new.content, new.refs) and not _files_changed(
                project, dependency, before.commit
            ):
                continue
            fresh = [place for place in new.dissent if new.refs[place] != old.refs.get(place)]
            pin = _pin_in_force(project, new, fresh)
            pairs[name] = (
                earlier.changed(pin=_pin_in_force(project, old, old.dissent)),
                dependency.changed(pin=pin),
            )
            if fresh:
                ref = pin.version or pin.commit
                notes.append(
                    f"{dependency.file} was left at {dependency.pin.label}; "
                    f"bring it along with `gpuvendor bump {name} --to {ref}`"
                )
            findings += [
                Finding("", "", "build", name, "not-run", text)
                for text in _left_behind(project, pairs[name][1], gitlinks)
            ]
        if not pairs:
            return Report(
                verdict="up-to-date",
                reason=f"no pin differs from {base}",
                notes=tuple(notes),
                project=checkout.origin(project),
            )
        try:
            olds = {name: materials.prepare(project, pair[0], before.read) for name, pair in pairs.items()}
            news = {name: materials.prepare(project, pair[1]) for name, pair in pairs.items()}
        except patches.Conflict as conflict:
            wanted = {name: (old.pin, new.pin) for name, (old, new) in pairs.items()}
            return comparison.unanswerable(project, wanted, "patches", f"{conflict.cause}. {conflict.remedy}")
        then, pins = checkout.Committed(project, before.commit, stated, before.gitlinks()), Pins(project)
    findings += [
        Finding("", "", "build", name, "not-run", text)
        for name, new in news.items()
        for text in _other_files(project, new)
    ]
    trials = Trial(pins, then, olds), Trial(pins, checkout.Checkout(project), news)
    return Question(*trials, ("verify", "--base", then.commit or base), tuple(notes), tuple(findings))


def cells(project: Project, base: str) -> list[str]:
    """The cells that have something to say. If pins differ and none has, the first, whose report says so."""
    asked, settings = question(project, base), project.settings
    if isinstance(asked, Report):
        return [] if asked.verdict == "up-to-date" else list(settings.cells)[:1]
    return [name for name in settings.cells if scope.covered(settings, name, asked.new)] or list(
        settings.cells
    )[:1]


def _was_pinned(project: Project, dependency: Dependency, before: revision.Revision) -> bool:
    """Whether the revision had the pin, though no manifest yet."""
    try:
        return bool(
            before.gitlink(dependency.manifest.path or ".") or survey.claims(project, dependency, before.read)
        )
    except BadInput:
        return False


def _files_changed(project: Project, dependency: Dependency, commit: str) -> bool:
    path = dependency.manifest.path
    return dependency.manifest.vendor == "copy" and bool(
        git.attempt("diff", "--quiet", commit, "--", path or "", cwd=project.root).code
    )


def _left_behind(project: Project, dependency: Dependency, gitlinks: dict[str, str]) -> list[str]:
    """A trial states one pin everywhere. If the project does not, the trial is not of the project."""
    label, hashes = dependency.pin.label, moves.archive_hashes(project, dependency)
    places = [
        claim.place
        for claim in survey.claims(project, dependency)
        if (
            claim.value.lower() != hashes[claim.kind]
            if claim.kind in hashes
            else not claim.agrees(dependency.pin)
        )
    ]
    if (
        dependency.manifest.vendor == "submodule"
        and _gitlink(project, dependency, gitlinks) != dependency.pin.commit
    ):
        places.append("the gitlink")
    remedy = "run `gpuvendor sync` once the manifest has it"
    return (
        [f"{dependency.name} moved to {label}, but {', '.join(dict.fromkeys(places))} did not; {remedy}"]
        if places
        else []
    )


def _other_files(project: Project, material: materials.Material) -> list[str]:
    dependency, wanted = material.dependency, material.tree.files
    if dependency.manifest.vendor != "copy" or not (
        names := trees.differences(survey.present(project, dependency, wanted), wanted)
    ):
        return []
    return [
        f"{dependency.manifest.path} is not {dependency.pin.label} in {survey.few(names)}; "
        "use `gpuvendor sync` or `patch`"
    ]
