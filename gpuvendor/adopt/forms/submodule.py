"""Git submodules. The pin is the commit in the index, whatever is checked out."""

from collections.abc import Iterator
from functools import partial

from gpuvendor.adopt import addresses
from gpuvendor.adopt.pin_sites import Found, PinSite, tried
from gpuvendor.adopt.project_files import ProjectFiles
from gpuvendor.config.manifest import Source
from gpuvendor.errors import BadInput
from gpuvendor.system import git


def find(texts: ProjectFiles) -> Iterator[Found]:
    project = texts.project
    gitlinks = project.repository.gitlinks() if project.repository else {}
    prefix = f"{project.from_top('.')}/".removeprefix("./")
    for full in sorted({*gitlinks, *project.submodules}):
        if full.startswith(prefix):
            path = full.removeprefix(prefix)
            name = path.rpartition("/")[2]
            yield from tried(
                name, path, partial(_read, name, path, project.submodules.get(full), gitlinks.get(full))
            )


def _read(name: str, path: str, entry: git.Submodule | None, commit: str | None) -> Iterator[PinSite]:
    if not commit:
        raise BadInput(
            ".gitmodules lists it, but git records no commit there", "Add the submodule, or remove the entry."
        )
    if not entry or not entry.url:
        raise BadInput(".gitmodules gives no URL for it", "Add its `path` and `url` there.")
    yield PinSite(name, path, Source(git=addresses.public(entry.url)), commit, path=path, branch=entry.branch)
