"""Which of the places that state a pin was moved last, according to the project's git history.

Each stated value is traced back to the commit that wrote it. A move outranks all that was written in its
ancestors. Dates are never compared, since rebases and merges do not keep them in order.
"""

import functools
import os
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from gpuvendor.errors import BadInput
from gpuvendor.system import git

UNCOMMITTED = ""  # stands for the commit that git is preparing, as in a merge that has stopped


class Place(NamedTuple):
    """A manifest, a gitlink or another file that states a pin."""

    name: str
    path: str  # from the top of the repository
    current: Sequence[str]  # its versions or commits in the working tree
    parse: Callable[[bytes], Sequence[str]] | None  # finds them in a file; None for a gitlink
    agrees: Callable[[str], bool]  # whether a value names the manifest's pin


class Written(NamedTuple):
    """A value, and the commit that wrote it."""

    place: str
    value: str
    agrees: bool
    commit: str
    is_move: bool  # it replaced another value, and is not the first mention of the pin

    def __str__(self) -> str:
        when = f"since commit {self.commit[:12]}" if self.commit else "in the commit that git is preparing"
        return f"{self.place} says {self.value} {when}"


class Unclear(BadInput):
    """History does not tell which place was moved last."""


class History:
    def __init__(self, repository: git.Repository, head: str) -> None:
        self.repository = repository
        self.top = repository.top
        self.head = head
        self._is_ancestor = functools.cache(self._ask_is_ancestor)

    def _commits_in(self, name: str) -> list[str]:
        """The commits that one of git's own files lists."""
        file = self.top / git.query("rev-parse", "--git-path", name, cwd=self.top).removesuffix("\n")
        return file.read_text().split() if file.exists() else []

    @functools.cached_property
    def _tips(self) -> list[str]:
        """The parents of the next commit."""
        return [self.head, *self._commits_in("MERGE_HEAD")]

    @functools.cached_property
    def is_preparing_commit(self) -> bool:
        """Whether a merge, rebase, cherry-pick or revert has changed the tree, and awaits its commit."""
        return any((self.repository.git_dir / name).exists() for name in ("MERGE_MSG", "SQUASH_MSG"))

    def values_at(self, commit: str, place: Place) -> Sequence[str]:
        name = f"{commit}:{place.path}"
        if place.parse is None:
            gitlink = git.ask("rev-parse", "--verify", "-q", name, cwd=self.top)
            return [gitlink] if gitlink else []
        text = git.ask("cat-file", "blob", name, cwd=self.top)
        if text is None:
            return []
        try:
            return place.parse(os.fsencode(text + "\n"))
        except BadInput:  # the file did not state the pin then
            return []

    def _before_rename(self, place: Place, *revisions: str) -> Place:
        """The place under its earlier path, if the change between the revisions renamed it."""
        options = ("-z", "--find-renames", "--diff-filter=R", "--name-status", "--no-relative")
        fields = git.names("diff", *options, *revisions, "--", cwd=self.top)
        old_paths = dict(zip(fields[2::3], fields[1::3], strict=True))
        return place._replace(path=old_paths.get(place.path, place.path))

    def _trace(self, place: Place, value: str, parents: Sequence[str]) -> Written:
        """Walk back from the working tree until no parent has the value."""
        commit, values = UNCOMMITTED, place.current
        agrees = place.agrees(value)
        while True:
            is_move = False
            for parent in parents:
                earlier_place = place
                earlier_values = self.values_at(parent, place)
                if not earlier_values:
                    earlier_place = self._before_rename(place, parent, *filter(None, [commit]))
                    earlier_values = self.values_at(parent, earlier_place)
                if value in earlier_values:
                    break
                if Counter(earlier_values) - Counter(values):
                    is_move = True
            else:
                return Written(place.name, value, agrees, commit, is_move)
            place, values = earlier_place, earlier_values
            commit = git.query("rev-list", "-1", parent, "--", place.path, cwd=self.top).strip()
            parents = git.query("rev-parse", f"{commit}^@", cwd=self.top).split()

    def written(self, place: Place) -> list[Written]:
        """Where each of the place's values came from."""
        return [self._trace(place, value, self._tips) for value in dict.fromkeys(place.current)]

    def _ask_is_ancestor(self, older: str, newer: str) -> bool:
        return git.ask("merge-base", "--is-ancestor", older, newer, cwd=self.top) is not None

    def _precedes(self, older: Written, newer: Written) -> bool:
        if older.commit in (newer.commit, UNCOMMITTED):
            return False
        return newer.commit == UNCOMMITTED or self._is_ancestor(older.commit, newer.commit)

    def latest(self, written: Sequence[Written], manifest: str) -> list[Written]:
        """The values that no later move has outranked. There are several after a tie."""
        moves = [value for value in written if value.is_move]
        standing = [value for value in written if not any(self._precedes(value, move) for move in moves)]
        cut_off = self._commits_in("shallow")
        if any(value.commit in cut_off for value in standing):
            other = next(value for value in written if not value.agrees)
            raise Unclear(
                f"{other.place} says {other.value}, unlike {manifest}, "
                "and this shallow clone has too little history to tell which was changed last",
                "Run `git fetch --unshallow` (with actions/checkout, set `fetch-depth: 0`).",
            )
        latest = []
        for value in standing:
            # A first mention is no move. It counts only if it contradicts what was there before it.
            contradicted = (other for other in written if other.agrees != value.agrees)
            is_new_copy = value.agrees and value.place != manifest
            if value.is_move or (not is_new_copy and any(self._precedes(old, value) for old in contradicted)):
                latest.append(value)
        return latest
