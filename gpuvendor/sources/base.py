"""What every kind of source can do."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from msgspec.structs import replace

from gpuvendor.config.manifest import Pin, this_platform
from gpuvendor.config.project import Dependency, Project
from gpuvendor.errors import BadInput
from gpuvendor.system.trees import Tree


class Story(NamedTuple):
    """What upstream tells of the way from one pin to another."""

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

    def archive_hashes(self, pin: Pin) -> dict[str, str]:
        raise BadInput(
            f"{self.dependency.file}: also_pinned_in: "
            f"a {self.manifest.source.kind} source has no one archive",
            "Use a url source for a pin that has an archive's hash.",
        )

    def moved_tag(self, pin: Pin) -> tuple[str, ...]:
        return ()

    def story(self, old: Pin, new: Pin) -> Story:
        return Story()

    def with_digest(self, pin: Pin, tree: Tree) -> Pin:
        stated = self.manifest.pin.digest
        by_platform = isinstance(stated, dict) if stated else any(".so" in name for name in tree.files)
        return replace(pin, digest={this_platform(): tree.digest} if by_platform else tree.digest)

    def verified(self, pin: Pin, tree: Tree) -> Tree:
        if pin.local_digest not in (None, tree.digest):
            raise BadInput(
                f"{self.dependency.file}: pin.digest: the files of {self.name} {pin.label} have the digest "
                f"{tree.digest}, not {pin.local_digest}",
                "Upstream's content or `include` has changed. "
                "Find out which before you write the new digest.",
            )
        return tree
