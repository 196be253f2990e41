"""Adopting a repository: a manifest for each pin that has none. No file that exists is changed."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from gpuvendor.adopt import addresses, manifests, patterns, pinning, starter
from gpuvendor.adopt.forms import FORMS
from gpuvendor.adopt.sightings import Sighting, Skipped
from gpuvendor.adopt.texts import Texts
from gpuvendor.config import project as projects
from gpuvendor.config.manifest import Policy
from gpuvendor.config.project import MANIFESTS, SETTINGS_FILES, Dependency, Project
from gpuvendor.config.settings import Settings
from gpuvendor.errors import BadInput, EnvironmentFault, Failure
from gpuvendor.system import console, files, git, process
from gpuvendor.vendor import other_pins, survey, workspace

PIN_LIMIT = 1000
AT_ONCE = 16  # upstreams; each is mostly a wait


class Adopted(NamedTuple):
    dependency: Dependency
    places: tuple[str, ...]
    notes: tuple[str, ...]


class Outcome(NamedTuple):
    root: Path
    adopted: list[Adopted]
    present: list[Dependency]  # had a manifest before
    skipped: list[Skipped]
    written: list[str]
    unfetched: list[str]  # submodules that are not checked out


@contextmanager
def _opened() -> Iterator[Project]:
    """The project that is here; or a new one, at the top of the repository."""
    here = Path.cwd().resolve()
    repository, root = git.discover(here), projects.find_root(here)
    if root and (not repository or root.is_relative_to(repository.top)):
        with workspace.for_writing() as project:
            yield project
        return
    empty = Project(repository.top if repository else here, Settings(format=1), {})
    with files.locked(empty.state_dir / "lock", "this project"):
        yield Project(empty.root, empty.settings, _present(empty.root))


def _present(root: Path) -> dict[str, Dependency]:
    found = {}
    for path in sorted((root / MANIFESTS).glob("*")):
        if name := projects.manifest_name(file := f"{MANIFESTS}/{path.name}"):
            try:
                found[name] = Dependency(
                    name, file, projects.parse_manifest(projects.read_text(path, file), file)
                )
            except BadInput as error:
                raise BadInput(
                    error.cause,
                    f"gpuvendor reads each YAML file in {MANIFESTS}/ as its own. "
                    "Mend this one, or move it into a subfolder.",
                ) from None
    return found


def run() -> Outcome:
    with _opened() as project:
        if (project.root / MANIFESTS).is_file():
            raise BadInput(f"{MANIFESTS} is a file, where gpuvendor needs a folder", "Rename it.")
        texts = Texts(project)
        adopted, skipped = _Adoption(project, texts).carry_out()
        present = list(project.dependencies.values())
        new = {each.dependency.file: manifests.text(each.dependency) for each in adopted}
        every = [*present, *(each.dependency for each in adopted)]
        if not any((project.root / name).exists() for name in SETTINGS_FILES):
            new[SETTINGS_FILES[0]] = starter.settings(texts, every)
        for file, content in new.items():
            files.write(files.inside(project.root, file), content.encode())
        unfetched = [
            each.name
            for each in every
            if each.manifest.path
            and not project.is_dormant(each)
            and survey.is_empty(survey.folder_of(project, each))
        ]
    return Outcome(project.root, adopted, present, skipped, list(new), unfetched)


class _Adoption:
    def __init__(self, project: Project, texts: Texts) -> None:
        self.project, self.texts = project, texts
        found = [each for find in FORMS for each in find(texts)]
        if len(found) > PIN_LIMIT:
            file, count = Counter(each.place.rpartition(":")[0] for each in found).most_common(1)[0]
            raise BadInput(
                f"there are more than the limit of {PIN_LIMIT} pins, {count} of them in {file or '.gitmodules'}",
                "Put a gpuvendor.yaml with `format: 1` in the folder that you mean, and run it there.",
            )
        self.seen = [each for each in found if isinstance(each, Sighting)]
        self.skipped = [*(each for each in found if isinstance(each, Skipped)), *texts.unread.values()]
        self.moving: dict[str, set[int]] = {}
        for file, start in (mark.position for each in self.seen for mark in each.marks):
            text = texts.get(file)
            self.moving.setdefault(file, set()).add(text.line(start) if text else 0)

    def carry_out(self) -> tuple[list[Adopted], list[Skipped]]:
        groups, taken = self._new_groups(), {name.lower() for name in self.project.dependencies}
        named = []
        for group in groups:
            taken.add(name := manifests.free_name(group[0].name, taken))
            named.append((name, group))
        results = []
        if named:
            with console.step(f"Asking upstream about {len(named)} pin{'s' * (len(named) > 1)}"):
                results = process.in_parallel(lambda pair: self._try(*pair), named, AT_ONCE)
        skipped = [*self.skipped, *(each for each in results if isinstance(each, Skipped))]
        return [each for each in results if isinstance(each, Adopted)], list(dict.fromkeys(skipped))

    def _claims(self) -> set[tuple[str, int, int]]:
        """The file, the offset and the line of each value that a manifest's pattern finds."""
        claimed = set()
        for dependency in self.project.dependencies.values():
            for other in dependency.manifest.also_pinned_in:
                with suppress(BadInput):  # `status` reports a pattern that no longer matches
                    text = self.texts.get(other.file)
                    claims = other_pins.find(dependency, other, os.fsencode(text.content if text else ""))
                    claimed |= {(claim.file, claim.start, claim.line) for claim in claims}
        return claimed

    def _new_groups(self) -> list[list[Sighting]]:
        """The sightings that no manifest covers. Those of one name, upstream and version are one pin."""
        present = list(self.project.dependencies.values())
        lines = {f"{file}:{line}" for file, _, line in self._claims()}
        paths = {each.manifest.path for each in present if each.manifest.path}
        self.skipped = [each for each in self.skipped if each.place not in lines | paths]
        groups: dict[tuple[object, ...], list[Sighting]] = {}
        for each in self.seen:
            if each.path in paths or lines & set(self._places([each])):
                continue
            if twin := next((other for other in present if _is_same(other, each)), None):
                reason = f"it has the upstream of {twin.file}, whose patterns do not find it"
                self.skipped.append(
                    Skipped(each.name, each.place, reason, "Add it to `also_pinned_in` there.")
                )
                continue
            key = each.name.lower(), addresses.identity(each.source.address), each.ref, each.path
            groups.setdefault(key, []).append(each)
        return self._independent(list(groups.values()))

    def _independent(self, groups: list[list[Sighting]]) -> list[list[Sighting]]:
        """Without those that share a variable: a bump of one would move the others unjudged."""
        positions = [{mark.position for each in group for mark in each.marks} for group in groups]
        owners, kept = Counter(position for own in positions for position in own), []
        for group, own in zip(groups, positions, strict=True):
            if shared := sorted(position for position in own if owners[position] > 1):
                reason = f"its version, at {self._place(*shared[0])}, is also that of another dependency"
                self.skipped.append(
                    Skipped(group[0].name, group[0].place, reason, "Give each a variable of its own.")
                )
            else:
                kept.append(group)
        return kept

    def _place(self, file: str, start: int) -> str:
        return text.place(start) if (text := self.texts.get(file)) else file

    def _places(self, group: Sequence[Sighting]) -> tuple[str, ...]:
        positions = sorted(mark.position for each in group for mark in each.marks)
        return tuple(dict.fromkeys(self._place(*each) for each in positions)) or (group[0].place,)

    def _try(self, name: str, group: list[Sighting]) -> Adopted | Skipped:
        try:
            return self._adopt(name, group)
        except EnvironmentFault as fault:
            return Skipped(
                name, group[0].place, fault.cause, "Run `gpuvendor init` again once that is mended."
            )
        except Failure as failure:
            return Skipped(name, group[0].place, failure.cause, failure.remedy)

    def _adopt(self, name: str, group: list[Sighting]) -> Adopted:
        first, marks = group[0], [mark for each in group for mark in each.marks]
        allow = ",".join(dict.fromkeys(each.allow for each in group if each.allow)) or None
        draft = manifests.draft(
            name,
            first.source,
            vendor="submodule" if first.path else "cache",
            path=first.path,
            policy={"allow": allow} if allow else None,
            also_pinned_in=patterns.write(self.texts, marks, self.moving),
        )
        projects.check_paths(self.project.root, [*self.project.dependencies.values(), draft])
        pin, branch, note = pinning.resolve(self.project, draft, first, marks)
        dependency = draft.changed(pin=pin, policy=Policy(allow=allow, branch=branch))
        if remarks := [each.remark for each in group if each.remark and each.remark.text == pin.version]:
            with suppress(BadInput):  # a comment is not worth the pin
                others = patterns.write(self.texts, [*marks, *remarks], self.moving)
                dependency = dependency.changed(also_pinned_in=others)
        notes = dict.fromkeys(filter(None, (note, *(each.note for each in group))))
        return Adopted(dependency, self._places(group), tuple(notes))


def _is_same(dependency: Dependency, seen: Sighting) -> bool:
    """Whether a sighting is another statement of a dependency that the build downloads."""
    manifest = dependency.manifest
    same_source = addresses.identity(manifest.source.address) == addresses.identity(seen.source.address)
    same_pin = seen.ref in (dependency.pin.version, dependency.pin.commit)
    return (
        same_source and same_pin and not seen.path and dependency.name == manifests.free_name(seen.name, ())
    )
