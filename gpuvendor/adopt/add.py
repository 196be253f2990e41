"""Adding a dependency: its manifest and its files, or nothing at all."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from gpuvendor import sources
from gpuvendor.adopt import addresses, manifests, python_project
from gpuvendor.adopt.forms import requirement
from gpuvendor.config import project as projects
from gpuvendor.config import values
from gpuvendor.config.manifest import Source
from gpuvendor.config.project import Dependency, Project
from gpuvendor.errors import BadInput
from gpuvendor.sources import versions
from gpuvendor.sources.base import Upstream
from gpuvendor.system import console, files, git
from gpuvendor.worktree import materials, moves, survey, sync

FOLDER = "third_party"
_IMAGE = re.compile(r"image:(?P<name>(?:[\w.-]+(?::\d+)?/)?[\w./-]+)(?::(?P<tag>\w\S*))?")


class Request(NamedTuple):
    source: str
    name: str | None
    to: str | None
    vendor: str | None
    path: str | None
    no_path: bool
    include: Sequence[str]


def _source(typed: str) -> tuple[Source, str | None]:
    """The source that a user typed, and the version that came with it."""
    if not typed.isprintable():
        raise BadInput(f"{typed!r} holds a control character", "Type the address again.")
    if typed.startswith("image:"):
        if not (image := _IMAGE.fullmatch(typed)):
            raise BadInput(
                f"{typed!r} names no image", "Write it as image:nvidia/cuda:13.0.1-devel-ubuntu24.04."
            )
        return Source(image=image["name"]), image["tag"]
    package, _, version = typed.partition("==")
    if conda := re.fullmatch(r"conda:([\w.+-]+)(?:==?([^=]+))?", typed):
        return Source(conda=conda[1]), conda[2]
    if values.is_name(package) and not addresses.is_archive(package):
        return Source(pypi=package), version or None
    if "{version" in typed or addresses.is_archive(typed):
        if not typed.startswith(("https://", "http://", "file://")):
            raise BadInput("an archive needs an https, http or file address", "Give the whole address.")
        if "{version" in typed:
            return Source(url=addresses.public(typed)), None
        version = addresses.archive_version(typed)
        return Source(url=addresses.template(typed, version)), version
    if re.match(r"[\w+]+://|[\w.@-]+:|\.{0,2}/", typed):
        return Source(git=addresses.public(typed.removeprefix("git+"))), None
    raise BadInput(
        f"{typed!r} is no git URL, archive URL or PyPI name",
        "Give a whole address, such as https://github.com/NVIDIA/cutlass, or NAME[==VERSION], "
        "conda:NAME[==VERSION] or image:NAME:TAG.",
    )


def _usual_vendor(project: Project, request: Request, source: Source) -> str:
    wants_files = request.path or request.no_path or request.include
    if not source.traits.has_files or (source.traits.is_large and not wants_files):
        return "environment"
    has_environment = any(target.environment for target in project.settings.targets.values())
    if (
        has_environment
        and source.pypi
        and not wants_files
        and not requirement.FILES_ONLY.fullmatch(source.pypi)
    ):
        return "environment"
    if request.no_path or not source.traits.has_commits:
        return "cache"
    return "submodule" if project.repository and not request.include else "copy"


def _draft(project: Project, request: Request, source: Source) -> Dependency:
    traits = source.traits
    own = source.address.rpartition("/")[2] if traits.is_installable else addresses.name(source.address)
    name = request.name or manifests.free_name(own if traits.has_files else f"{own}-{source.kind}", ())
    if not values.is_name(name) or len(name) > manifests.NAME_LIMIT:
        raise BadInput(
            f"--name: {name!r} cannot name a dependency",
            f"Use up to {manifests.NAME_LIMIT} letters, digits and . _ + - only.",
        )
    if taken := [other.file for other in project.dependencies.values() if other.name.lower() == name.lower()]:
        raise BadInput(f"{taken[0]} exists", f"Move it with `gpuvendor bump {name}`, or give another --name.")
    vendor = request.vendor or _usual_vendor(project, request, source)
    path = request.path or (None if request.no_path or vendor == "environment" else f"{FOLDER}/{name}")
    try:
        draft = manifests.draft(name, source, vendor=vendor, path=path, include=request.include)
    except BadInput as error:  # the line of a file that was never written would mislead
        raise BadInput(error.cause.partition(" ")[2], error.remedy) from None
    projects.check_paths(project.root, [*project.dependencies.values(), draft])
    if draft.manifest.path:
        _refuse_occupied(project, draft)
    return draft


def _refuse_occupied(project: Project, draft: Dependency) -> None:
    path = draft.manifest.path or ""
    within = project.from_top(path) + "/"
    if outer := [path for path in project.submodules if within.startswith(f"{path}/")]:
        raise BadInput(
            f"{outer[0]} is a submodule already", "Adopt it with `gpuvendor init`, or give another --path."
        )
    is_tracked = project.repository and git.names("ls-files", "-z", "--", path, cwd=project.root)
    if is_tracked or not survey.is_empty(survey.folder_of(project, draft)):
        raise BadInput(f"{path} is not empty", "Remove it, or give another --path.")


def _newest(upstream: Upstream) -> str:
    address, traits = upstream.manifest.source.address, upstream.manifest.source.traits
    if traits.is_named_by_digest:
        raise BadInput("an image needs a tag, whose flavour its bumps keep", f"Write image:{address}:TAG.")
    try:
        labels = [pin.label for pin in upstream.releases()]
    except BadInput:
        if traits.has_commits or traits.is_installable:  # only an archive may have no list of releases
            raise
        labels = []
    if not (newest := versions.learn(None, None, labels).newest(labels)):
        raise BadInput(f"{address} lists no release", "Name a version, tag, branch or commit with --to.")
    return newest


@contextmanager
def _undone_on_failure(project: Project, dependency: Dependency) -> Iterator[None]:
    made, edited = [project.root / dependency.file, project.journal], []
    made += [survey.folder_of(project, dependency)] if dependency.manifest.path else []
    made += [moves.place_of(project, dependency).git_dir] if dependency.manifest.vendor == "submodule" else []
    if repository := project.repository:
        edited = [repository.top / ".gitmodules", repository.git_dir / "index"]
        edited += [repository.common_dir / name for name in ("config", "info/exclude")]
    before = {path: path.read_bytes() for path in edited if path.exists()}
    absent = [path for path in (*made, *edited) if not os.path.lexists(path)]
    parents = {parent for path in absent for parent in path.parents if not parent.exists()}
    empty = [path for path in made if path.is_dir() and not any(path.iterdir())]
    try:
        yield
    except BaseException:
        for path in [*absent, *(child for folder in empty for child in folder.glob("*"))]:
            with suppress(NotADirectoryError):
                files.remove(path)
        for parent in sorted(parents, reverse=True):
            with suppress(OSError):
                parent.rmdir()
        for path, data in before.items():
            if not path.exists() or path.read_bytes() != data:
                files.write(path, data)
        raise


def _stage(root: Path, dependency: Dependency) -> None:
    """Forced, since the project's ignore rules are not meant for upstream's files."""
    copied = [dependency.manifest.path or ""] if dependency.manifest.vendor == "copy" else []
    git.run("add", "--force", "--", dependency.file, *copied, cwd=root)


def run(project: Project, request: Request) -> Dependency:
    source, version = _source(request.source.strip())
    if console.redact(request.source) != request.source and "***" not in console.redact(source.address):
        console.note("The credentials in the address are not used or kept; use git's helper or ~/.netrc.")
    draft = _draft(project, request, source)
    project = python_project.with_dependency(project, draft)
    upstream = sources.upstream(project, draft)
    ref = request.to or version or python_project.current_version(project, draft) or _newest(upstream)
    dependency = draft.changed(pin=upstream.resolve(ref))
    materials.prepare(project, dependency)
    with _undone_on_failure(project, dependency):
        files.write(files.inside(project.root, dependency.file), manifests.text(dependency).encode())
        project = projects.load(project.root)
        sync.sync(project, [project.dependency(dependency.name)])
        if project.repository:
            _stage(project.root, dependency)
    return dependency
