"""How a bill of materials names a pin of each kind of source."""

import re
from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import quote

from packaging.utils import canonicalize_name

from gpuvendor.config.project import Dependency
from gpuvendor.sources import versions
from gpuvendor.system import console


class Identity(NamedTuple):
    purl: str
    reference: tuple[str, str] | None = None  # CycloneDX's type of external reference, and its address


def _version(dependency: Dependency) -> str:
    return quote(dependency.pin.version or dependency.pin.commit or "", safe="")


def _address(dependency: Dependency) -> str:
    """The source as a URL with no credentials."""
    address = versions.fill(dependency.manifest.source.address, quote(dependency.pin.label, safe="+/"))
    address = re.sub(r"^([^/:]+):(?!//)/?", r"ssh://\1/", address)  # git's short form, USER@HOST:PATH
    address = console.redact(address).replace("://***@", "://")
    return re.sub(r"%(?![0-9A-Fa-f]{2})", "%25", quote(address, safe="%/:?=&+@~,;*"))


def _generic(dependency: Dependency, key: str, place: str) -> str:
    return f"pkg:generic/{quote(dependency.name)}@{_version(dependency)}?{key}={quote(place, safe=':')}"


def _git(dependency: Dependency) -> Identity:
    address, commit = _address(dependency), dependency.pin.commit
    if hub := re.fullmatch(r"\w+://github\.com/([\w.-]+/[\w.-]+?)(?:\.git)?/?", address):
        return Identity(f"pkg:github/{hub[1].lower()}@{commit}", ("vcs", address))
    return Identity(_generic(dependency, "vcs_url", f"git+{address}@{commit}"), ("vcs", address))


def _url(dependency: Dependency) -> Identity:
    address = _address(dependency)
    return Identity(_generic(dependency, "download_url", address), ("distribution", address))


def _pypi(dependency: Dependency) -> Identity:
    name = canonicalize_name(dependency.manifest.source.address)
    return Identity(f"pkg:pypi/{quote(name)}@{_version(dependency)}")


def _conda(dependency: Dependency) -> Identity:
    return Identity(f"pkg:conda/{quote(dependency.manifest.source.address.lower())}@{_version(dependency)}")


def _image(dependency: Dependency) -> Identity:
    image, digest = dependency.manifest.source.address, dependency.pin.local_digest
    name = image.rpartition("/")[2] + (f"@{quote(digest)}" if digest else "")
    return Identity(f"pkg:oci/{name}?repository_url={quote(image, safe=':')}&tag={_version(dependency)}")


_KINDS: dict[str, Callable[[Dependency], Identity]] = {
    "git": _git,
    "url": _url,
    "pypi": _pypi,
    "conda": _conda,
    "image": _image,
}


def identity(dependency: Dependency) -> Identity:
    return _KINDS[dependency.manifest.source.kind](dependency)
