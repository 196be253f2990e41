"""The project's files as a commit has them."""

from collections.abc import Iterator
from contextlib import contextmanager

import git as gitpython

from gpuvendor.config import document
from gpuvendor.config.project import MANIFESTS, Dependency, Project, manifest_name, parse_manifest
from gpuvendor.errors import BadInput
from gpuvendor.system import git

SIZE_LIMIT = 16 << 20


class Revision:
    """Paths are from the project's root."""

    def __init__(self, project: Project, label: str, commit: gitpython.Commit) -> None:
        self.project, self.label, self.commit, self._tree = project, label, commit.hexsha, commit.tree

    def _entry(self, path: str) -> gitpython.Object | None:
        try:
            return self._tree / self.project.from_top(path)
        except KeyError:
            return None

    def read(self, path: str, limit: int = SIZE_LIMIT) -> bytes:
        entry = self._entry(path)
        if not isinstance(entry, gitpython.Blob) or entry.size > limit:
            raise BadInput(
                f"{self.label}:{path} is missing, or larger than {limit >> 20} MiB",
                "Choose another revision.",
            )
        data: bytes = entry.data_stream.read()
        return data

    def gitlink(self, path: str) -> str | None:
        entry = self._entry(path)
        return entry.hexsha if isinstance(entry, gitpython.Submodule) else None

    def gitlinks(self) -> list[str]:
        """From the root of the repository."""
        return list(git.gitlinks("ls-tree", "-rz", self.commit, cwd=self.project.top))

    def dependencies(self) -> dict[str, Dependency]:
        folder, found = self._entry(MANIFESTS), {}
        for blob in folder.blobs if isinstance(folder, gitpython.Tree) else ():
            if name := manifest_name(blob.name):
                file = f"{MANIFESTS}/{blob.name}"
                shown = f"{self.label}:{file}"
                text = document.decode_text(self.read(file, document.SIZE_LIMIT), shown)
                found[name] = Dependency(name, file, parse_manifest(text, shown))
        return found


@contextmanager
def at(project: Project, revision: str) -> Iterator[Revision]:
    commit = project.repository and git.ask(
        "rev-parse", "--verify", "-q", "--end-of-options", f"{revision}^{{commit}}", cwd=project.root
    )
    if not commit:
        raise BadInput(
            f"{revision!r} is not a commit of this repository",
            "Check it; in a shallow clone, fetch it first.",
        )
    with gitpython.Repo(project.top, expand_vars=False) as repository:
        yield Revision(project, revision, repository.commit(commit))
