"""The question that a pull request asks: are the pins that differ from a revision's safe?"""

import dataclasses
import functools
import shlex
from collections.abc import Iterator

from gpuvendor.config import revision
from gpuvendor.config.manifest import Pin
from gpuvendor.config.project import Dependency, Project
from gpuvendor.sources import holders
from gpuvendor.sources.project_files import Files
from gpuvendor.system import git
from gpuvendor.trials import checkout, scope
from gpuvendor.trials.trial import Question
from gpuvendor.verdict.model import Report
from gpuvendor.verdict.plan import Obstacle
from gpuvendor.workflows import comparison, judging
from gpuvendor.workflows.verify import base, difference, locks, loosened, sides
from gpuvendor.workflows.verify.difference import Difference
from gpuvendor.worktree import materials, patches, stated, survey
from gpuvendor.worktree.stated import Stated


def question(project: Project, label: str) -> Question | Report:
    """The trials to run or, if there is nothing to build, the finished report."""
    return _Review(project, revision.at(project, label)).question()


def cells(project: Project, label: str) -> list[str]:
    """The cells that the moved pins affect. If they affect none, the first cell, whose report says so."""
    asked = question(project, label)
    first = list(project.settings.cells)[:1]
    if isinstance(asked, Report):
        return [] if asked.verdict == "up-to-date" else first
    settings = project.settings
    return [name for name in settings.cells if scope.covered(settings, name, asked.new)] or first


class _Review:
    def __init__(self, project: Project, before: revision.Revision) -> None:
        self.manifests = project.dependencies
        self.files, self.files_before = Files(project), locks.AtRevision(before)
        locked = {
            name: locks.as_locked(self.files, dependency) for name, dependency in self.manifests.items()
        }
        self.project = project = dataclasses.replace(project, dependencies=locked)
        self.before = before
        self.gitlinks = project.gitlinks()
        self.notes: list[str] = []
        self.obstacles: list[Obstacle] = []
        self.earlier: dict[str, Dependency] = {}  # the base's manifests, under their current names
        self.settings = base.settings_at(project, before) or project.settings
        earlier = before.dependencies()
        self.names = base.earlier_names(earlier, project.dependencies)
        self.differences = {
            name: found
            for name, dependency in project.dependencies.items()
            if (found := self._difference(dependency, earlier.get(self.names.get(name, ""))))
        }
        self.removed = {
            name: self._removed(dependency)
            for name, dependency in earlier.items()
            if name not in self.names.values()
        }

    def _cannot_judge(self, name: str, text: str) -> None:
        self.obstacles.append(Obstacle(name, text))

    def _stated_at_base(self, dependency: Dependency, other: Dependency) -> Stated:
        gitlink = self.before.gitlink(dependency.manifest.path or ".")
        return stated.read(dependency, gitlink, self.before.read, other.manifest.also_pinned_in)

    def _stated_now(self, dependency: Dependency, other: Dependency) -> Stated:
        gitlink = self.gitlinks.get(self.project.from_top(dependency.manifest.path or "."))
        reader = functools.partial(materials.read, self.project)
        return stated.read(dependency, gitlink, reader, other.manifest.also_pinned_in)

    def _difference(self, dependency: Dependency, earlier: Dependency | None) -> Difference | None:
        project = self.project
        commit = self.before.commit
        name = dependency.name
        survey.claims(project, dependency)  # refuses a pattern that matches nothing, which could hide a move
        # The revision may have had the pin, though no manifest yet.
        was = Dependency(name, earlier.file, earlier.manifest) if earlier else dependency.changed(patches=())
        was_manifest, was = was, locks.as_locked(self.files_before, was)
        old, new = self._stated_at_base(was, dependency), self._stated_now(dependency, was)
        was_installed = holders.fixed_versions(self.files_before, was)
        if not (
            earlier or old.values or was_installed or difference.committed_folder(project, commit, dependency)
        ):
            text = f"{name} is new since {self.before.label}, so there is no old pin to judge it against"
            if any(name in target.uses for target in project.settings.targets.values()):
                self._cannot_judge(name, f"{text}; check it with `gpuvendor test`")
            else:
                self.notes.append(text)
            return None
        self.earlier[name] = old.dependency
        self._note_unstaged(old, new)
        found = difference.between(project, commit, old, new)
        self._explain(dependency, found)
        self._explain_lock(was_manifest.pin, found)
        return found

    def _explain_lock(self, was: Pin, found: Difference) -> None:
        """A trial would lock the environment for a new pin, but the change is merged with its own lock."""
        new = found.new.dependency
        manifest = self.manifests[new.name]
        claimed = new if manifest.pin.is_same(was) else manifest
        if locked := holders.other_version(self.files, claimed):
            bump = shlex.join(["gpuvendor", "bump", new.name, "--to", claimed.pin.label])
            self._cannot_judge(
                new.name, f"{new.name} is moved to {claimed.pin.label}, but {locked}; run `{bump}`"
            )
        elif found.moved and manifest != self.project.dependencies[new.name]:
            self.notes.append(
                f"{manifest.file} was left at {manifest.pin.label}; `gpuvendor sync` brings it along"
            )

    def _explain(self, dependency: Dependency, found: Difference) -> None:
        """Add the notes and obstacles for places that do not have the new pin."""
        name = dependency.name
        pin = found.new.dependency.pin
        bump = shlex.join(["gpuvendor", "bump", name, "--to", pin.version or pin.commit or ""])
        lags = not pin.is_same(dependency.pin) and pin.label != dependency.pin.label
        if lags:
            self.notes.append(
                f"{dependency.file} was left at {dependency.pin.label}; bring it along with `{bump}`"
            )
        for text in found.doubts:
            self._cannot_judge(name, f"{name}: {text}")
        if not found.behind:
            return
        text = f"{name} {pin.label} is not what {' or '.join(found.behind)} holds"
        # A trial puts the new pin in every place. That is fair if the change does nothing but move the pin.
        # If it also edits other files, those edits may rely on the place that still has the old pin.
        if lags and found.moved and self._only_pins_changed():
            self.notes.append(f"{text}; it was judged as that command would leave it")
        else:
            sync = f"`gpuvendor sync {name}`, or keep edits with `gpuvendor patch {name}`"
            self._cannot_judge(name, f"{text}; run `{bump}`" if lags else f"{text}; run {sync}")

    def _only_pins_changed(self) -> bool:
        project = self.project
        changed = git.names(
            "diff", "-z", "--name-only", "--no-renames", self.before.commit, "--", cwd=project.top
        )
        pin_files = [
            project.from_top(other.file)
            for dependency in project.dependencies.values()
            for other in dependency.manifest.also_pinned_in
        ]
        return set(changed) <= {".gitmodules", *self.gitlinks, *pin_files}

    def _note_unstaged(self, old: Stated, new: Stated) -> None:
        path = new.dependency.manifest.path
        if new.gitlink and path and (self.project.root / path / ".git").exists():
            head = git.ask("rev-parse", "HEAD", cwd=self.project.root / path)
            if head and head not in (old.gitlink, new.gitlink):
                self.notes.append(
                    f"{path} is checked out at {head[:12]}, which is judged only once it is staged"
                )

    def _removed(self, earlier: Dependency) -> Stated:
        """What the base stated of a dependency whose manifest has been deleted."""
        old = self._stated_at_base(earlier, earlier)
        left = self._stated_now(earlier.changed(patches=()), earlier)
        self.earlier[earlier.name] = old.dependency
        text = f"{earlier.file} is gone since {self.before.label}"
        copy_changed = difference.copy_changed(self.project, self.before.commit, earlier)
        copy_moved = copy_changed and not survey.is_empty(survey.folder_of(self.project, earlier))
        if left.values - old.values or copy_moved:
            self._cannot_judge(earlier.name, f"{text}, but its pin is still there and has moved; restore it")
        else:
            self.notes.append(text)
        return old

    def _foreign_submodules(self) -> Iterator[str]:
        """A message for each moved submodule that has no manifest. Both trials would get its new commit."""
        project = self.project
        managed = {dependency.manifest.path for dependency in project.dependencies.values()}
        for link, commit in self.gitlinks.items():
            if (project.top / link).is_relative_to(project.root):
                path = (project.top / link).relative_to(project.root).as_posix()
                if path not in managed and self.before.gitlink(path) not in (None, commit):
                    yield f"the submodule {path} has moved and has no manifest, so it is not judged"

    def question(self) -> Question | Report:
        project = self.project
        label = self.before.label
        commit = self.before.commit
        try:
            plan = sides.plan(project, self.differences, base.cells(self.settings, project, self.names))
        except patches.Conflict as conflict:
            return self._conflict(conflict)
        self.notes += [f"this change {text}" for text in loosened.between(self.settings, project.settings)]
        self.notes += plan.notes
        for name in plan.unjudged:
            self._cannot_judge(
                name, f"every cell that uses {name} pins it, so the manifest's move is not judged"
            )
        environments = locks.changes(project, self.files_before)
        self.notes += environments.notes
        self.obstacles += environments.obstacles
        if not plan.shown and not plan.cells and not environments.targets:
            report = Report(
                verdict="up-to-date",
                reason=f"no pin differs from {label}",
                notes=(*self.notes, *self._foreign_submodules()),
                project=checkout.origin(project),
            )
            return judging.blocked(report, self.obstacles) if self.obstacles else report
        for text in self._foreign_submodules():
            self._cannot_judge("submodules", f"{text}; move it in a change of its own")
        if self.settings != project.settings:
            self.notes.append(f"gpuvendor.yaml differs from {label}'s; the new targets and gates were used")
        # A shallow clone may hold too little history to tell.
        if git.ask("merge-base", commit, "HEAD", cwd=project.top) not in (None, commit):
            self.notes.append(f"{label} has commits that HEAD lacks, which count as undone; merge it first")
        held = sides.Held(dataclasses.replace(project, dependencies=self._in_force()), plan)
        then = base.Base(project.root, project.settings, self.earlier, commit)
        files = checkout.Committed(then, commit, self.earlier, self.before.gitlinks())
        old = sides.Old(held, files, self.removed)
        new = sides.New(held, checkout.Checkout(project))
        new.environments = environments.targets
        return Question(
            old,
            new,
            command=("verify", "--base", commit),
            notes=tuple(self.notes),
            obstacles=tuple(self.obstacles),
        )

    def _conflict(self, conflict: patches.Conflict) -> Report:
        moved = {
            name: (found.old.dependency.pin, found.new.dependency.pin)
            for name, found in self.differences.items()
            if found.moved
        }
        return comparison.unanswerable(self.project, moved, "patches", f"{conflict.cause}. {conflict.remedy}")

    def _in_force(self) -> dict[str, Dependency]:
        """The dependencies as they get built. An earlier move may have left a manifest behind its gitlink."""
        dependencies = dict(self.project.dependencies)
        for name, found in self.differences.items():
            follows_link = not found.moved and not self.project.is_dormant(found.new.dependency)
            pins = found.new.pins(self.project, found.new.linked) if follows_link else []
            dependencies[name] = found.new.at(pins[0]).dependency if pins else found.new.dependency
        return dependencies
