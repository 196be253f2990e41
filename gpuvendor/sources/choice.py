"""The versions that a bump may move to, under a dependency's policy."""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from gpuvendor import sources
from gpuvendor.config import decode, values
from gpuvendor.config.manifest import Pin
from gpuvendor.config.project import Dependency, Project
from gpuvendor.errors import BadInput, Failure, NotUpstream
from gpuvendor.sources import history, versions
from gpuvendor.sources.base import Upstream
from gpuvendor.sources.git import GitUpstream
from gpuvendor.system import process

AT_ONCE = 64  # upstreams; each is a process that waits


class Choice:
    """`notes` says what was passed over on the way to the candidates that were taken so far."""

    def __init__(self, upstream: Upstream) -> None:
        self.upstream, self.pin, self.policy = upstream, upstream.manifest.pin, upstream.manifest.policy
        self.cutoff = time.time() - values.seconds(self.policy.min_age) if self.policy.min_age else None
        self.notes: list[str] = []

    def candidates(self) -> Iterator[Pin]:
        """Newest first, and none older than the pin."""
        if isinstance(self.upstream, GitUpstream):
            self.notes += self.upstream.moved_tag(self.pin)
            if self.policy.branch:
                yield from self._branch_head(self.upstream, self.policy.branch)
                return
        releases = self.upstream.releases()
        scheme, floor, is_ahead = self._footing(releases)
        if self.upstream.manifest.source.pypi and floor not in {scheme.rank(pin.label) for pin in releases}:
            self.notes.append(f"{self.pin.label} was yanked, or is no longer on offer")
        ranked = [(rank, pin) for pin in releases if (rank := scheme.release(pin.label)) and rank > floor]
        for rank, pin in sorted(ranked, key=lambda pair: (pair[0], pair[1].label), reverse=True):
            if pin.is_same(self.pin):
                continue
            if objection := self._objection(pin, rank, is_ahead):
                self.notes.append(f"passed over {pin.label}: {objection}")
            else:
                yield pin

    def skipped(self, pin: Pin) -> str | None:
        """The policy's reason to skip a pin, however it spells the version."""
        for ref, reason in self.policy.skip.items():
            by_commit = len(ref) >= 7 and (pin.commit or "").startswith(ref.lower())
            if by_commit or ref.removeprefix("v") in (pin.label, versions.split(pin.version or "")[1]):
                return f"policy.skip: {reason}"
        return None

    def _objection(self, pin: Pin, rank: Version, is_ahead: Callable[[Pin, Version], bool]) -> str | None:
        if self.policy.allow and not SpecifierSet(self.policy.allow).contains(rank, prereleases=True):
            return f"outside policy.allow ({self.policy.allow})"
        if reason := self.skipped(pin):
            return reason
        if not is_ahead(pin, rank):
            return "it lacks commits that the pin has"
        if self.cutoff and not self.upstream.published_before(pin, self.cutoff):
            return f"younger than policy.min_age ({self.policy.min_age})"
        return None

    def _footing(
        self, releases: list[Pin]
    ) -> tuple[versions.Scheme, Version, Callable[[Pin, Version], bool]]:
        """The scheme, the pin's place in it, and a test that a release of a higher number is no step back."""
        scheme = versions.learn(self.pin.version, self.policy.tags)
        is_hash = len(self.pin.label) >= 40 and self.pin.label.isalnum()
        if self.pin.version and not is_hash and (floor := scheme.rank(self.pin.version)):
            return scheme, floor, lambda pin, rank: True
        if not isinstance(self.upstream, GitUpstream):
            raise BadInput(
                f"{self.upstream.dependency.file}: pin.version: "
                f"nothing can be ranked against {self.pin.label}",
                "Name the new version with --to.",
            )
        past, commit = self.upstream.history(), self.pin.commit or ""
        behind, ahead = past.tags("merged", commit), past.tags("contains", commit)
        scheme = versions.learn(None, self.policy.tags, behind or [pin.label for pin in releases])
        base = max(filter(None, map(scheme.release, behind)), default=Version("0.dev0"))
        if not past.is_reachable(commit):
            self.notes.append(
                f"no upstream branch or tag holds {commit}: "
                "a force-push may have orphaned it; move on with --to"
            )
            return scheme, base, lambda pin, rank: False

        def is_ahead(pin: Pin, rank: Version) -> bool:
            # Release branches never merge back, so a later series counts though it forked before the pin.
            later_series = bool(behind) and rank.release[:2] > base.release[:2]
            return pin.version in ahead or (later_series and past.date(pin.commit or "") > past.date(commit))

        return scheme, base, is_ahead

    def _branch_head(self, upstream: GitUpstream, branch: str) -> Iterator[Pin]:
        branches = history.refs(upstream.url).branches
        if branch not in branches:
            raise NotUpstream(
                f"{upstream.dependency.file}: policy.branch: upstream has no branch {branch!r}",
                decode.suggest(branch, branches),
            )
        if branches[branch] == self.pin.commit:
            return
        past, pinned = upstream.history(), self.pin.commit or ""
        head = past.newest_before(branches[branch], self.cutoff) if self.cutoff else branches[branch]
        if head != branches[branch]:
            self.notes.append(f"the head of {branch} is younger than policy.min_age ({self.policy.min_age})")
        if not past.is_reachable(pinned):
            self.notes.append(f"no upstream branch or tag holds {pinned}: a force-push may have orphaned it")
        if head and not past.is_ancestor(head, pinned):
            if reason := self.skipped(Pin(commit=head)):
                self.notes.append(f"passed over {head[:12]}: {reason}")
            else:
                yield Pin(commit=head)


def is_downgrade(upstream: Upstream, old: Pin, new: Pin) -> bool:
    scheme = versions.learn(old.version, upstream.manifest.policy.tags)
    before, after = (scheme.rank(pin.version or "") for pin in (old, new))
    return bool(before and after and after < before)


class Newest(NamedTuple):
    dependency: Dependency
    pin: Pin | None
    notes: list[str]
    failure: Failure | None = None


def newest_of(project: Project, dependencies: Sequence[Dependency]) -> list[Newest]:
    def ask(dependency: Dependency) -> Newest:
        choice = Choice(sources.upstream(project, dependency))
        try:
            return Newest(dependency, next(choice.candidates(), None), choice.notes)
        except Failure as failure:
            return Newest(dependency, None, choice.notes, failure)

    return process.in_parallel(ask, dependencies, AT_ONCE)
