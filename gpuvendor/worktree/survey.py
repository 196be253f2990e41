"""How the project's tree differs from what the pins say. Nothing here writes to it."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from gpuvendor import sources
from gpuvendor.config.manifest import Pin
from gpuvendor.config.project import Dependency, Project
from gpuvendor.errors import BadInput, Failure
from gpuvendor.sources import holders
from gpuvendor.sources.project_files import Files
from gpuvendor.system import files, git, trees
from gpuvendor.worktree import materials, other_pins, submodule


class Problem(NamedTuple):
    state: str  # missing, stale, edited, disagrees, or unknown when upstream is needed and out of reach
    detail: str


def folder_of(project: Project, dependency: Dependency) -> Path:
    assert dependency.manifest.path
    return project.root / dependency.manifest.path


def is_empty(folder: Path) -> bool:
    return not folder.exists() or next(folder.iterdir(), None) is None


def few(names: Sequence[str]) -> str:
    """The first three names, and how many more there are."""
    shown = ", ".join(names[:3])
    return f"{shown} and {len(names) - 3} more" if len(names) > 3 else shown


def _record(project: Project, dependency: Dependency) -> Path:
    return project.state_dir / "placed" / files.key(project.from_top(dependency.manifest.path or ""))


def _origin(dependency: Dependency) -> str:
    manifest = dependency.manifest
    nested = [] if manifest.submodules is None else [manifest.submodules]
    return files.key(manifest.source, dependency.pin.version, manifest.include, *nested)


def remember_placed(project: Project, dependency: Dependency, index: trees.Index) -> None:
    files.write(_record(project, dependency), json.dumps([_origin(dependency), index]).encode())


def _placed(project: Project, dependency: Dependency) -> tuple[str, trees.Index]:
    """A key for the origin of the files that gpuvendor last wrote to the folder, and those files."""
    try:
        origin, entries = json.loads(_record(project, dependency).read_bytes())
        return origin, {name: trees.File(*entry) for name, entry in entries.items()}
    except (FileNotFoundError, ValueError, AttributeError):
        return "", {}


def _matches_digest(project: Project, dependency: Dependency) -> bool:
    """Whether the folder has the pin's digest, which spares a download.

    It does not count if the manifest's version or source was edited and its digest was not.
    """
    if dependency.manifest.patches or not (digest := dependency.pin.local_digest):
        return False
    origin, placed = _placed(project, dependency)
    left_behind = origin != _origin(dependency) and trees.digest(placed) == digest
    return not left_behind and trees.digest(trees.scan(folder_of(project, dependency))) == digest


def present(project: Project, dependency: Dependency, expected: trees.Index) -> trees.Index:
    """The files in a dependency's folder, without the build outputs that git ignores there."""
    folder = folder_of(project, dependency)
    if (folder / ".git").exists():
        return trees.scan(folder, {*git.working_files(folder), *expected})
    index = trees.scan(folder)
    if dependency.manifest.vendor == "copy" and project.repository and index.keys() - expected.keys():
        ignored = git.quick_names("ls-files", "-zoi", "--exclude-standard", cwd=folder)
        for name in set(ignored) - expected.keys():
            index.pop(name, None)
    return index


def edits(
    project: Project, dependency: Dependency, known: Sequence[trees.Index], *, deletions: bool
) -> list[str]:
    """Files whose content no pin explains: neither these indexes nor what the tool last wrote there."""
    folder = folder_of(project, dependency)
    _, placed = _placed(project, dependency)
    if placed:
        known = [*known, placed]
    if checkout := submodule.inspect(folder):
        index = trees.scan(folder, {*checkout.changed, *submodule.unwatched(folder)})
        suspects = sorted({*checkout.changed, *index})
    else:
        expected = {name: file for pinned in known for name, file in pinned.items()}
        index = present(project, dependency, expected)
        suspects = sorted({*index, *known[0]}) if index else []

    def explained(name: str) -> bool:
        if name in index:
            return any(name in pinned and pinned[name].sha256 == index[name].sha256 for pinned in known)
        if (folder / name / ".git").exists():
            return False  # a nested repository, which no pin has
        return not deletions or any(name not in pinned for pinned in known)

    return [name for name in suspects if not explained(name)]


def committed_baseline(project: Project, dependency: Dependency) -> list[trees.Index]:
    """The files that the last commit's manifest stands for, if it has been edited since."""
    from gpuvendor.config import revision

    try:
        head = revision.at(project, "HEAD")
        before = head.dependencies().get(dependency.name)
        return [materials.prepare(project, before, head.read).tree.files] if before else []
    except Failure:
        return []


def claims(
    project: Project, dependency: Dependency, reader: materials.Reader | None = None
) -> list[other_pins.Claim]:
    """The values in all the files of `also_pinned_in`."""
    found = []
    for other in dependency.manifest.also_pinned_in:
        data = reader(other.file) if reader else materials.read(project, other.file)
        found += other_pins.find(dependency, other, data)
    return found


def disagreements(
    project: Project, dependency: Dependency, gitlinks: dict[str, str], *also: Pin
) -> list[str]:
    """A message for each place that states neither the manifest's pin nor one of `also`."""
    pins = (dependency.pin, *also)
    found = []
    said = f"but {dependency.file} says {dependency.pin.label}"
    for claim in claims(project, dependency):
        if claim.kind not in other_pins.HASHES and not any(map(claim.agrees, pins)):
            found.append(f"{claim.place} says {claim.value}, {said}")
    locked = [holders.other_version(Files(project), dependency.changed(pin=pin)) for pin in pins]
    if all(locked):
        found.append(f"{locked[0]}, {said}")
    if dependency.manifest.vendor == "submodule":
        path = project.from_top(dependency.manifest.path or "")
        if path in gitlinks and gitlinks[path] not in [pin.commit for pin in pins]:
            found.append(f"the gitlink {path} says {gitlinks[path][:12]}, {said} ({dependency.pin.commit})")
    return found


def same_url(one: str, other: str) -> bool:
    """Whether two URLs name one repository, ignoring the login and a final `.git`."""
    bare = (re.sub(r"(?<=://)[^/]*@", "", url.removeprefix("file://")) for url in (one, other))
    return len({url.rstrip("/").removesuffix(".git") for url in bare}) == 1


def problems(project: Project, dependency: Dependency, gitlinks: dict[str, str]) -> list[Problem]:
    manifest = dependency.manifest
    try:
        found = [Problem("disagrees", text) for text in disagreements(project, dependency, gitlinks)]
    except BadInput as error:
        found = [Problem("disagrees", error.cause)]
    if not found and other_pins.needs_hashes(dependency):
        found += _stale_hashes(project, dependency)
    if manifest.vendor == "submodule":
        path = project.from_top(manifest.path or "")
        entry = project.submodules.get(path)
        if not entry or path not in gitlinks:
            found.append(Problem("missing", f"{path} is not a submodule in .gitmodules and the index"))
        elif not same_url(entry.url, manifest.source.address):
            found.append(
                Problem("disagrees", f".gitmodules says {entry.url}, but {dependency.file} does not")
            )
    if manifest.path:
        found += _file_problems(project, dependency)
    return found


def _stale_hashes(project: Project, dependency: Dependency) -> list[Problem]:
    hashes = sources.upstream(project, dependency).archive_hashes(dependency.pin)
    why = ": upstream repacked the same files, or the hash is mistyped" if dependency.pin.digest else ""
    return [
        Problem("disagrees", f"{claim.place} is not the archive's {claim.kind}, {hashes[claim.kind]}{why}")
        for claim in claims(project, dependency)
        if claim.kind in hashes and claim.value.lower() != hashes[claim.kind]
    ]


def _edited(path: str | None, names: Sequence[str]) -> list[Problem]:
    return [Problem("edited", f"edited in {path}: {few(names)}")] if names else []


def _file_problems(project: Project, dependency: Dependency) -> list[Problem]:
    manifest = dependency.manifest
    folder = folder_of(project, dependency)
    if is_empty(folder):
        return [] if project.is_dormant(dependency) else [Problem("missing", f"{manifest.path} is empty")]
    if manifest.vendor == "submodule":
        checkout = submodule.inspect(folder)
        if not checkout or checkout.commit != dependency.pin.commit:
            at = f"at {checkout.commit[:12]}" if checkout else "no git checkout"
            return [Problem("stale", f"{manifest.path} is {at}; the pin is {dependency.pin.commit}")]
        if not manifest.patches:
            return _edited(manifest.path, checkout.changed)
    elif _matches_digest(project, dependency):
        return []
    wanted = materials.prepare(project, dependency).tree.files
    differing = trees.differences(present(project, dependency, wanted), wanted)
    if differing and (edited := edits(project, dependency, [wanted], deletions=True)):
        return _edited(manifest.path, edited)
    return [Problem("stale", f"{manifest.path} differs from the pin: {few(differing)}")] if differing else []
