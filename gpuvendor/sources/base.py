"""What every kind of source can do."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from gpuvendor.config.manifest import Pin
from gpuvendor.config.project import Dependency, Project
from gpuvendor.errors import BadInput
from gpuvendor.system import console
from gpuvendor.system.trees import Tree

if TYPE_CHECKING:
    from gpuvendor.sources.versions import Scheme


class Changelog(NamedTuple):
    """What changed upstream between two pins."""

    link: str = ""
    log: tuple[str, ...] = ()
    commits: int | None = None
    notes: tuple[str, ...] = ()


class Upstream(ABC):
    def __init__(self, project: Project, dependency: Dependency) -> None:
        self.project, self.dependency = project, dependency
        self.name, self.manifest = dependency.name, dependency.manifest

    @abstractmethod
    def releases(self) -> list[Pin]:
        """Every version on offer, in no order and without digests."""

    @abstractmethod
    def resolve(self, ref: str) -> Pin:
        """The whole pin for what a user would type."""

    @abstractmethod
    def fetch(self, pin: Pin) -> Tree:
        """The vendored files, checked against the pin."""

    @abstractmethod
    def cached(self, pin: Pin) -> Tree | None:
        """The same, if the cache has them."""

    @abstractmethod
    def published_before(self, pin: Pin, moment: float) -> bool: ...

    def why_not(self, pin: Pin) -> str | None:
        """Why one of the releases is not to be chosen here, whatever the policy."""
        return None

    def scheme(self, pinned: str | None, tags: Iterable[str] = ()) -> "Scheme":
        from gpuvendor.sources import versions

        return versions.learn(pinned, self.manifest.policy.tags, tags, self.dependency.file)

    def archive_hashes(self, pin: Pin) -> dict[str, str]:
        raise BadInput(
            f"{self.dependency.file}: also_pinned_in: "
            f"a {self.manifest.source.kind} source has no archive to hash",
            "Use a url source for a pin that has an archive's hash.",
        )

    def ref(self, pin: Pin) -> str:
        """What a user would type for the pin."""
        return pin.version or pin.commit or ""

    def is_same(self, one: Pin, other: Pin) -> bool:
        return one.is_same(other)

    def moved_tag(self, pin: Pin) -> tuple[str, ...]:
        return ()

    def upstream_changes(self, old: Pin, new: Pin) -> Changelog:
        return Changelog()

    def with_digest(self, pin: Pin, tree: Tree) -> Pin:
        return replace(pin, digest=tree.digest)

    def verified(self, pin: Pin, tree: Tree) -> Tree:
        if pin.local_digest not in (None, tree.digest):
            raise BadInput(
                f"{self.dependency.file}: pin.digest: the files of {self.name} {pin.label} have the digest "
                f"{tree.digest}, not {pin.local_digest}",
                "The version, `include` or upstream's content has changed. "
                "Find out which before you write the new digest.",
            )
        if not pin.local_digest and pin is self.manifest.pin and self.with_digest(pin, tree).digest:
            console.note(
                f"{self.dependency.file} has no digest for this platform; its files have {tree.digest}."
            )
        return tree

    def changelog(self, old: Pin, new: Pin) -> Changelog:
        """With notes on what the move leaves behind in the project."""
        from gpuvendor.sources import leftovers

        found = self.upstream_changes(old, new)
        return found._replace(notes=(*found.notes, *leftovers.notes(self.project, self.dependency, old, new)))
