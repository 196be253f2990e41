"""Archives at an address that holds `{version}`."""

import functools
import hashlib
import re
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, unquote

from msgspec import Struct

from gpuvendor.config.manifest import Pin
from gpuvendor.errors import BadInput, NotUpstream
from gpuvendor.sources import archives, download, history, selection, versions
from gpuvendor.sources.base import Changelog, Upstream
from gpuvendor.system import cache, network, trees

LISTING_LIMIT = 16 << 20
# GitHub's and GitLab's archives name a tag of a repository, which can be asked for the others.
_FORGE = re.compile(
    r"(?P<repository>https?://[^/]+/.+?/[^/]+?)/(?:archive/refs/tags|(?:-/)?archive|releases/download)/"
    r"(?P<tag>[^/]*\{version(?::.)?\}[^/]*?)(?:/.*|\.zip|\.tgz|\.tar\.\w+)"
)
_FROM_MACOS = re.compile(r"^__MACOSX/|(^|/)(\._[^/]*|\.DS_Store)$")


class _Archive(Struct):
    tree: str
    hashes: dict[str, str]
    modified: float | None


@functools.cache
def _downloaded() -> set[tuple[str, tuple[str, ...]]]:
    """The archives that this run has seen upstream."""
    return set()


class UrlUpstream(Upstream):
    def address(self, pin: Pin) -> str:
        return versions.fill(self.manifest.source.address, quote(pin.label, safe="+/"))

    def releases(self) -> list[Pin]:
        if not versions.PLACEHOLDER.search(template := self.manifest.source.address):
            raise self._fixed()
        if forge := _FORGE.fullmatch(template):
            shape, names = forge["tag"], list(history.refs(forge["repository"]).tags)
        else:
            folder = template.partition("{version")[0].rpartition("/")[0]
            shape = template[len(folder) + 1 :].partition("/")[0]
            names = self._listing(folder + "/")
        found = self._versions_in(names, shape)
        if not found:
            raise BadInput(
                f"{self.dependency.file}: source.url: its server lists no versions", "Name one with --to."
            )
        return [Pin(version=version) for version in found]

    def _versions_in(self, names: list[str], shape: str) -> set[str]:
        """The versions of the names that have this shape, such as lib-{version}.zip, spelled like the pin."""
        pieces = versions.PLACEHOLDER.split(shape)  # text, a placeholder's separator or None, text, ...
        pattern = r"([\w.+-]+)".join(map(re.escape, pieces[::2]))
        separator = None
        if pieces[1]:  # the address has a separator of its own
            separator = versions.separator(self.manifest.pin.label) or "."
        found = set()
        for name in names:
            if match := re.fullmatch(pattern, name):
                version = versions.respelled(match[1], separator)
                if versions.fill(shape, version) == name:
                    found.add(version)
        return found

    def _fixed(self) -> BadInput:
        return BadInput(
            f"{self.dependency.file}: source.url: has no {{version}} in it",
            "Add it there.",
        )

    def _listing(self, folder: str) -> list[str]:
        if local := download.local_path(folder):
            return [path.name for path in local.glob("*")]
        try:
            page = download.get(folder, LISTING_LIMIT).path.read_text(errors="replace")
        except NotUpstream:
            return []
        links = re.findall(r"""(?i)href=["']([^"'?#]{1,500})""", page)
        return [unquote(link).rstrip("/").rpartition("/")[2] for link in links]

    def resolve(self, ref: str) -> Pin:
        if "{version" not in self.manifest.source.address and ref != self.manifest.pin.version:
            raise self._fixed()
        if "v{version" in self.manifest.source.address:
            ref = ref.removeprefix("v")
        pin = Pin(version=ref)
        self._refresh(pin)
        return self.with_digest(pin, self.fetch(pin))

    def _record(self, pin: Pin) -> _Archive | None:
        return cache.load(cache.note("archive", self.address(pin), self.manifest.include), _Archive)

    def _refresh(self, pin: Pin) -> None:
        """Download the archive once in this run, since upstream may have replaced the cached one."""
        if not network.offline and (self.address(pin), self.manifest.include) not in _downloaded():
            self._download(pin)

    def _download(self, pin: Pin) -> tuple[trees.Tree, _Archive]:
        url = self.address(pin)
        archive = download.get(url)
        hashes = {}
        for algorithm in ("sha1", "sha256"):
            with archive.path.open("rb") as file:
                hashes[algorithm] = hashlib.file_digest(file, algorithm).hexdigest()
        folder = self._content(archives.unpack(archive.path, url), pin)
        archive.path.unlink()
        if not next(trees.walk(folder), None):
            raise BadInput(f"{url} holds no files", "Check the version and the address.")
        tree = selection.adopt(self.dependency, folder, pin.label)
        record = _Archive(tree.name, hashes, archive.modified)
        cache.store(cache.note("archive", url, self.manifest.include), record)
        _downloaded().add((url, self.manifest.include))
        return tree, record

    def _content(self, folder: Path, pin: Pin) -> Path:
        """Remove the files that macOS adds to an archive, unless the pin's digest includes them."""
        if added := list(filter(_FROM_MACOS.search, trees.walk(folder))):
            whole = archives.without_top_folder(folder)
            with suppress(BadInput):
                names = selection.chosen(self.dependency, trees.walk(whole), pin.label)
                if pin.local_digest and pin.local_digest == trees.digest(trees.scan(whole, names)):
                    return whole
            for name in added:
                trees.drop(folder, name)
        return archives.without_top_folder(folder)

    def cached(self, pin: Pin) -> trees.Tree | None:
        tree = trees.find(record.tree) if (record := self._record(pin)) else None
        return tree if tree and pin.local_digest in (None, tree.digest) else None

    def fetch(self, pin: Pin) -> trees.Tree:
        return self.cached(pin) or self.verified(pin, self._download(pin)[0])

    def _is_stated(self, hashes: dict[str, str]) -> bool:
        paths = (self.project.root / other.file for other in self.manifest.also_pinned_in)
        texts = [path.read_bytes().lower() for path in paths if path.is_file()]
        return any(value.encode() in text for value in hashes.values() for text in texts)

    def archive_hashes(self, pin: Pin) -> dict[str, str]:
        # A hash that the project does not state yet may be written to it, so it must be today's.
        if (record := self._record(pin)) and not self._is_stated(record.hashes):
            self._refresh(pin)
        self.fetch(pin)
        return (self._record(pin) or self._download(pin)[1]).hashes

    def published_before(self, pin: Pin, moment: float) -> bool:
        if forge := _FORGE.fullmatch(self.manifest.source.address):
            tag = versions.fill(forge["tag"], pin.label)
            return history.History(forge["repository"]).tag_dates(tag).published <= moment
        modified = (self._record(pin) or self._download(pin)[1]).modified
        if modified is None:
            raise BadInput(
                f"{self.dependency.file}: policy.min_age: the server does not date its archives", "Remove it."
            )
        return modified <= moment

    def upstream_changes(self, old: Pin, new: Pin) -> Changelog:
        if not (forge := _FORGE.fullmatch(self.manifest.source.address)):
            return Changelog()
        ends = (versions.fill(forge["tag"], pin.label) for pin in (old, new))
        return Changelog(link=history.compare_link(forge["repository"], *ends))
