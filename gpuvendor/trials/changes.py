"""What differs between two pins of a dependency, whatever is built against them."""

from gpuvendor import sources
from gpuvendor.config.manifest import Pin
from gpuvendor.config.project import Project
from gpuvendor.sources import choice, selection
from gpuvendor.sources.base import Changelog
from gpuvendor.system import trees
from gpuvendor.verdict.model import Change, State
from gpuvendor.worktree.materials import Material


def state(pin: Pin) -> State:
    return State(pin.version, pin.commit, pin.local_digest)


def describe(project: Project, old: Material, new: Material) -> Change:
    before, after = old.dependency.pin, new.dependency.pin
    upstream = sources.upstream(project, new.dependency)
    is_comparable = old.dependency.manifest.source.kind == new.dependency.manifest.source.kind
    changelog = (
        upstream.changelog(before, after) if is_comparable and not before.is_same(after) else Changelog()
    )
    notes = []
    if choice.is_downgrade(upstream, before, after):
        notes.append(f"this is a downgrade, from {before.label} to {after.label}")
    if reason := choice.Choice(upstream).skipped(after):
        notes.append(f"{after.label} is listed under {reason}")
    changed = trees.differences(old.tree.files, new.tree.files)
    return Change(
        name=new.dependency.name,
        old=state(before),
        new=state(after),
        link=changelog.link,
        log=changelog.log,
        commits=changelog.commits,
        licences=tuple(filter(selection.is_licence, changed)),
        dropped_patches=tuple(patch for patch in new.taken if patch not in old.taken),
        notes=(*notes, *changelog.notes),
        files_changed=len(changed) if new.dependency.manifest.source.traits.has_files else None,
    )
