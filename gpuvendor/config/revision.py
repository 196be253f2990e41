"""The project's files as a commit has them."""

import functools
import io
import os
from collections.abc import Sequence

from gpuvendor.config import document
from gpuvendor.config.project import MANIFESTS, Dependency, Project, manifest_name, parse_manifest
from gpuvendor.errors import BadInput
from gpuvendor.system import git

SIZE_LIMIT = 16 << 20


class Revision:
    """A commit of the project. Its methods take paths from the project's root."""

    def __init__(self, project: Project, label: str, commit: str) -> None:
        self.project = project
        self.label = label
        self.commit = commit

    @functools.cached_property
    def _entries(self) -> dict[str, list[str]]:
        """The mode, the type and the object of each file and submodule, by its path in the repository."""
        entries = {}
        for line in git.names("ls-tree", "-rz", self.commit, cwd=self.project.top):
            fields, _, path = line.partition("\t")
            entries[path] = fields.split()
        return entries

    def _object(self, path: str, kind: str) -> str | None:
        entry = self._entries.get(self.project.from_top(path))
        return entry[2] if entry and entry[1] == kind else None

    def _contents(self, paths: Sequence[str], limit: int) -> list[bytes]:
        top = self.project.top
        feed = "".join(f"{self._object(path, 'blob') or ''}\n" for path in paths)
        sizes = git.query("cat-file", "--batch-check=%(objectsize)", cwd=top, feed=feed).splitlines()
        for path, size in zip(paths, sizes, strict=True):
            if not size.isdecimal() or int(size) > limit:
                raise BadInput(
                    f"{self.label}:{path} is missing, or larger than {limit >> 20} MiB",
                    "Choose another revision.",
                )
        # With an empty header, git prints a newline before and after each file.
        batch = io.BytesIO(os.fsencode(git.query("cat-file", "--batch=", cwd=top, feed=feed)))
        return [batch.read(int(size) + 2)[1:-1] for size in sizes]

    def read(self, path: str, limit: int = SIZE_LIMIT) -> bytes:
        return self._contents([path], limit)[0]

    def gitlink(self, path: str) -> str | None:
        return self._object(path, "commit")

    def gitlinks(self) -> list[str]:
        """The submodules' paths, from the top of the repository."""
        return [path for path, entry in self._entries.items() if entry[0] == git.GITLINK]

    def dependencies(self) -> dict[str, Dependency]:
        folder = self.project.from_top(MANIFESTS)
        names = {}
        for path, (_, kind, _) in self._entries.items():
            parent, _, file_name = path.rpartition("/")
            if kind == "blob" and parent == folder and (name := manifest_name(file_name)):
                names[f"{MANIFESTS}/{file_name}"] = name
        found = {}
        for file, data in zip(names, self._contents(list(names), document.SIZE_LIMIT), strict=True):
            shown = f"{self.label}:{file}"
            manifest = parse_manifest(document.decode_text(data, shown), shown)
            found[names[file]] = Dependency(names[file], file, manifest)
        return found


def at(project: Project, revision: str) -> Revision:
    commit = project.repository and git.ask(
        "rev-parse", "--verify", "-q", "--end-of-options", f"{revision}^{{commit}}", cwd=project.root
    )
    if not commit:
        raise BadInput(
            f"{revision!r} is not a commit of this repository",
            "Check it; in a shallow clone, fetch it first.",
        )
    return Revision(project, revision, commit)
