"""Tags, branches and commits of a git repository."""

import functools
import re
from pathlib import Path

from gpuvendor.config import decode
from gpuvendor.config.manifest import Pin
from gpuvendor.errors import BadInput, EnvironmentFault, NotUpstream
from gpuvendor.sources import history, selection, snapshots
from gpuvendor.sources.base import Changelog, Upstream
from gpuvendor.system import cache, console, git, network, trees


@functools.cache
def _refused(url: str) -> set[str]:
    """The paths of the nested submodules that this run was not allowed to fetch."""
    return set()


class GitUpstream(Upstream):
    @functools.cached_property
    def url(self) -> str:
        """Upstream's address. A relative one starts from the project's own remote, as a submodule's does."""
        address, repository = self.manifest.source.address, self.project.repository
        if not address.startswith(("./", "../")):
            return address
        return git.resolve_url(address, repository.origin() if repository else str(self.project.root))

    @property
    def nearby(self) -> list[Path]:
        return [self.project.root / self.manifest.path] if self.manifest.path else []

    def history(self) -> history.History:
        return history.History(self.url)

    def releases(self) -> list[Pin]:
        return [Pin(version=tag, commit=commit) for tag, commit in history.refs(self.url).tags.items()]

    def resolve(self, ref: str) -> Pin:
        whole = ref.lower() if re.fullmatch(r"[0-9a-fA-F]{40}|[0-9a-fA-F]{64}", ref) else None
        if whole and network.offline:
            return Pin(commit=whole)
        tags, branches = history.refs(self.url)
        for tag in (ref, ref.removeprefix("refs/tags/")):
            if tag in tags:
                return Pin(version=tag, commit=tags[tag])
        if commit := branches.get(ref.removeprefix("refs/heads/")):
            return Pin(commit=commit)
        for tag in (self.scheme(self.manifest.pin.version, tags).prefix + ref, f"v{ref}"):
            if tag in tags:
                return Pin(version=tag, commit=tags[tag])
        if whole:
            return self.named(whole)
        if re.fullmatch(r"[0-9a-fA-F]{7,}", ref) and (commit := self.history().commit(ref.lower())):
            return self.named(commit)
        raise NotUpstream(
            f"{self.name} has no tag, branch or commit {ref!r}", decode.suggest(ref, tags | branches)
        )

    def named(self, commit: str) -> Pin:
        """The pin for a commit, with its release tag if it has one."""
        tags = [tag for tag, tagged in history.refs(self.url).tags.items() if tagged == commit]
        return Pin(version=self.scheme(self.manifest.pin.version, tags).newest(tags), commit=commit)

    def _subject(self, pin: Pin) -> tuple[object, ...]:
        is_submodule = self.manifest.vendor == "submodule"
        subject = "commit", self.url, pin.commit, self.manifest.include, is_submodule, *sorted(self.absent())
        return subject if self.manifest.submodules is None else (*subject, self.manifest.submodules)

    @property
    def _is_checked_out(self) -> bool:
        return any((folder / ".git").exists() for folder in self.nearby)

    def absent(self) -> frozenset[str]:
        """The nested submodules that every pin of this run goes without: they may be private, or huge."""
        if self.manifest.vendor != "submodule":
            return frozenset()
        return frozenset(
            snapshots.uninitialised(self.nearby[0]) if self._is_checked_out else _refused(self.url)
        )

    def cached(self, pin: Pin) -> trees.Tree | None:
        return trees.recall(*self._subject(pin))

    def fetch(self, pin: Pin) -> trees.Tree:
        if tree := self.cached(pin):
            return tree
        assert pin.commit
        folder = cache.temporary()
        try:
            snapshots.export(
                self.url, pin.commit, folder, self.nearby, self.absent(), only=self.manifest.submodules
            )
        except snapshots.NestedRefused as refusal:
            # Only the present pin may go without it first: else the new pin alone would lack files.
            present = self.project.dependencies.get(self.name, self.dependency).pin
            if self.manifest.vendor != "submodule" or self._is_checked_out or pin.commit != present.commit:
                raise
            console.note(f"Going on without {self.manifest.path}/{refusal.path}: {refusal.cause}")
            _refused(self.url).add(refusal.path)
            return self.fetch(pin)
        snapshot = snapshots.get(self.url, pin.commit)
        commit = git.ask("--git-dir=.", "rev-parse", f"{pin.commit}^{{commit}}", cwd=snapshot)
        if commit != pin.commit:
            raise BadInput(
                f"{self.dependency.file}: pin.commit: {pin.commit} is not a commit",
                f"It is a tag object; write {commit}." if commit else "Pin another.",
            )
        tree = selection.adopt(self.dependency, folder, pin.label)
        return trees.remember(tree, *self._subject(pin))

    def published_before(self, pin: Pin, moment: float) -> bool:
        return self.history().tag_dates(pin.label).published <= moment

    def moved_tag(self, pin: Pin) -> tuple[str, ...]:
        now = history.refs(self.url).tags.get(pin.version or "", pin.commit)
        if now == pin.commit:
            return ()
        return (f"upstream moved the tag {pin.version} from {pin.commit} to {now}; the pin stays",)

    def upstream_changes(self, old: Pin, new: Pin) -> Changelog:
        assert old.commit and new.commit
        link = history.compare_link(self.url, old.commit, new.commit)
        try:
            past, notes = self.history(), list(self.moved_tag(old))
        except EnvironmentFault as fault:
            return Changelog(link, notes=(f"no upstream log: {fault}",))
        if absent := self.absent():
            notes.append(f"both pins are without the nested submodules {', '.join(sorted(absent))}")
        if past.is_shallow() and not past.is_ancestor(old.commit, new.commit):
            return Changelog(link, notes=(*notes, "no upstream log: upstream is a shallow clone"))
        if not past.is_reachable(old.commit):
            notes.append(history.orphaned(old.commit))
        elif lost := past.between(new.commit, old.commit):
            notes.append(f"{new.label} lacks {len(lost)} of the commits that {old.label} has")
        log, commits = past.log(old.commit, new.commit), past.between(old.commit, new.commit)
        return Changelog(link, log, None if commits is None else len(commits), tuple(notes))
