"""Telling git of a move: .gitmodules, the index and a commit. Changes that were not judged stay out."""

import functools
import os
from collections.abc import Iterable, Sequence

from gpuvendor.config import document
from gpuvendor.config.project import Dependency, Project, parse_manifest
from gpuvendor.errors import BadInput, EnvironmentFault
from gpuvendor.system import cache, git, process, trees
from gpuvendor.worktree import gitmodules, materials, moves, survey, workspace
from gpuvendor.worktree.moves import Move

_MODES = {"file": "100644", "program": "100755", "link": "120000"}


def _submodules(pairs: Sequence[gitmodules.Pair]) -> list[gitmodules.Pair]:
    return [(old, new) for old, new in pairs if new.manifest.vendor == "submodule"]


class _Index:
    def __init__(self, project: Project, env: process.Env) -> None:
        self.project, self.env = project, env

    def git(self, *args: str, feed: str = "") -> str:
        return git.run(*args, cwd=self.project.top, env=self.env, feed=feed)

    def _update(self, *options: str, lines: Iterable[str]) -> None:
        if feed := "".join(f"{line}\0" for line in lines):
            self.git("update-index", "--add", "--replace", "-z", *options, feed=feed)

    def _put(self, path: str, mode: str, data: bytes) -> None:
        blob = self.git("hash-object", "-w", "--stdin", feed=os.fsdecode(data)).strip()
        self._update("--index-info", lines=[f"{mode} {blob}\t{path}"])

    def take(self, paths: Iterable[str]) -> None:
        """Stage files as the working tree has them."""
        self._update("--remove", "--stdin", lines=paths)

    def edit(self, path: str, change: moves.Edit) -> None:
        """Make the change to the staged text, so that the user's unstaged edits stay unstaged."""
        entry = self.git("ls-files", "-z", "--stage", "--", path).split()
        mode, blob, stage = entry[:3] or (_MODES["file"], "", "0")
        if stage != "0":
            return  # a conflict, which only the user can call resolved
        staged = os.fsencode(self.git("cat-file", "blob", blob)) if blob else b""
        try:
            data = change(staged)
        except BadInput:  # only the working tree's text states the pin
            self.take([path])
            return
        if data != staged:
            self._put(path, mode, data)

    def link(self, pairs: Sequence[gitmodules.Pair]) -> None:
        if not pairs:
            return
        self.edit(gitmodules.FILE, functools.partial(gitmodules.updated, self.project, pairs))
        commits = {self.project.from_top(new.manifest.path or ""): new.pin.commit for _, new in pairs}
        self._update("--index-info", lines=(f"{git.GITLINK} {at}\t{path}" for path, at in commits.items()))

    def record(self, planned: Sequence[Move]) -> None:
        project = self.project
        for file, change in moves.text_edits(planned).items():
            self.edit((project.root / file).resolve().relative_to(project.top).as_posix(), change)
        for move in planned:
            manifest = project.from_top(move.new.file)
            if not self._describes(manifest, move.new):
                self.take([manifest])  # an unstaged edit to the manifest was part of what was judged
            self.take([project.from_top(patch) for patch in move.old.manifest.patches])
            if move.new.manifest.vendor == "copy":
                self._copy(move.new)
        self.link(_submodules([(move.old, move.new) for move in planned]))

    def _copy(self, dependency: Dependency) -> None:
        """Stage the pin's files, even where the working tree has kept an edit."""
        path = self.project.from_top(dependency.manifest.path or "")
        tree = materials.prepare(self.project, dependency).tree
        present = trees.scan(survey.folder_of(self.project, dependency), tree.files)
        tracked = set(self.git("ls-files", "-z", "--", path).split("\0")[:-1])
        self._update("--force-remove", "--stdin", lines=tracked - {f"{path}/{name}" for name in tree.files})
        self.take(f"{path}/{name}" for name, file in tree.files.items() if present.get(name) == file)
        for name, file in tree.files.items():
            if present.get(name) != file:
                source = tree.root / name
                data = bytes(source.readlink()) if file.kind == "link" else source.read_bytes()
                self._put(f"{path}/{name}", _MODES[file.kind], data)

    def _describes(self, path: str, dependency: Dependency) -> bool:
        staged = git.attempt("cat-file", "blob", f":0:{path}", cwd=self.project.top, env=self.env)
        try:
            return (
                parse_manifest(document.decode_text(os.fsencode(staged.out), path), path)
                == dependency.manifest
            )
        except BadInput:
            return False


def register(project: Project, pairs: Sequence[gitmodules.Pair]) -> None:
    """Make git know the submodules among these, at their new pins. Safe to repeat."""
    pairs = _submodules(pairs)
    gitmodules.write(project, pairs)
    _Index(project, {}).link(pairs)
    folders = [survey.folder_of(project, new) for _, new in pairs]
    if paths := [str(folder.relative_to(project.top)) for folder in folders if (folder / ".git").exists()]:
        gitmodules.initialise(project, paths)


def stage(project: Project, planned: Sequence[Move]) -> None:
    _Index(project, {}).record(planned)


def refuse_to_commit(project: Project) -> None:
    """Before the trials, so that they are not run for nothing."""
    if not project.repository:
        raise BadInput(
            f"--commit: {project.root} is not in a git repository", "Run `git init`, or leave it out."
        )
    if any(
        (project.repository.git_dir / name).exists()
        for name in ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD")
    ):
        raise BadInput("--commit: a merge, cherry-pick or revert is under way", "Finish it first.")
    if not git.ask("var", "GIT_COMMITTER_IDENT", cwd=project.top):
        raise BadInput(
            "--commit: git does not know who you are", "Set user.name and user.email with `git config`."
        )


def commit(
    project: Project, planned: Sequence[Move], message: str, parent: str | None, edits: Sequence[str]
) -> None:
    _Index(project, {}).take(edits)
    index = _Index(project, {"GIT_INDEX_FILE": str(cache.temporary() / "index")})
    index.git("read-tree", parent or "--empty")
    index.record(planned)
    index.take(edits)
    for_hooks = {**index.env, "GIT_LITERAL_PATHSPECS": "0", workspace.COMMITTING: str(project.state_dir)}
    options = ("--quiet", "--cleanup=whitespace", "--file=-")
    result = git.attempt("commit", *options, cwd=project.top, env=for_hooks, feed=message, hooks=True)
    if result.code:
        raise NotCommitted(
            f"the pin has moved and is staged, but git did not commit it: {git.complaint(result)}",
            "Fix that, then run `git commit`.",
        )


class NotCommitted(EnvironmentFault):
    """A hook or a signer refused. The move itself is whole."""
