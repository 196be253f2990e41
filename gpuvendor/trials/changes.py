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
    comparable = old.dependency.manifest.source.kind == new.dependency.manifest.source.kind
    changelog = upstream.changelog(before, after) if comparable and not before.is_same(after) else Changelog()
    notes = [f"this is a downgrade, from {before.label} to {after.label}"] * choice.is_downgrade(
        upstream, before, after
    )
    if reason := choice.Choice(upstream).skipped(after):
        notes.append(f"{after.label} is listed under {reason}")
    changed = trees.differences(old.tree.files, new.tree.files)
    return Change(
        new.dependency.name,
        state(before),
        state(after),
        changelog.link,
        changelog.log,
        changelog.commits,
        tuple(filter(selection.is_licence, changed)),
        tuple(patch for patch in new.taken if patch not in old.taken),
        (*notes, *changelog.notes),
        None if new.dependency.manifest.source.image else len(changed),
    )
