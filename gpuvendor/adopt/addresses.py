"""What an upstream's address tells: its name, its version, and what must not be repeated."""

import re
from pathlib import PurePosixPath

from gpuvendor.errors import BadInput
from gpuvendor.sources import versions

ARCHIVE = r"\.(?:zip|tar|tgz|txz|tbz2|tar\.(?:gz|xz|bz2))"
COMMIT = r"[0-9a-fA-F]{40}(?:[0-9a-fA-F]{24})?"

_PARTS = re.compile(r"(?s)(?P<server>[\w+]+://[^/]*)?(?P<path>[^?#]*)(?P<query>.*)")
_FORGE = re.compile(
    rf"/(?P<name>[^/]+)/(?:archive/refs/tags|(?:-/)?archive|releases/download)/(?P<tag>[^/]+?)(?:/.*|{ARCHIVE})$"
)
_RELEASE = re.compile(r"\d+(?:\.\d+)+(?:[.-]?(?:rc|alpha|beta|post)\.?\d+|-\d+(?![\d.]*\.\d))?")
_HARMLESS_PARAMETERS = ("download", "raw", "inline", "format", "ref_type")


def parts(url: str) -> re.Match[str]:
    match = _PARTS.fullmatch(url)
    assert match
    return match


def public(url: str) -> str:
    """The address without credentials. Any part of a query may be one, but for a few known switches."""
    match = parts(url)
    if not match["server"]:
        return re.sub(r"^([^/:@]+):[^/]*@", r"\1@", url)
    scheme, _, authority = match["server"].partition("://")
    login, _, host = authority.rpartition("@")
    if "@" in match["path"] + match["query"] and re.search(r":(?!\d+$)[^\]]*$", host):
        raise BadInput("the address has a password with an unescaped /, ? or #", "Remove the password.")
    user = f"{login.partition(':')[0]}@" if login and "ssh" in scheme else ""
    pairs = match["query"].partition("#")[0][1:].split("&")
    query = "&".join(pair for pair in pairs if pair.partition("=")[0] in _HARMLESS_PARAMETERS)
    return f"{scheme}://{user}{host}{match['path']}{'?' * bool(query)}{query}"


def is_archive(url: str) -> bool:
    return re.search(f"(?i){ARCHIVE}$", parts(url)["path"]) is not None


def archive_version(url: str) -> str:
    """The commit, or the release's number without the v, that an archive's address holds."""
    path = parts(url)["path"]
    if "/refs/heads/" in path:
        raise BadInput("the archive is of a branch, which moves", "Pin a release or a commit.")
    tag = forge["tag"] if (forge := _FORGE.search(path)) else ""
    if re.fullmatch(COMMIT, tag):
        return tag
    if number := versions.split(tag)[1]:
        return tag if re.fullmatch("[0-9a-f]{7,}", tag) else number
    for segment in reversed(path.split("/")[-3:]):
        if found := _RELEASE.search(segment) or re.search(COMMIT, segment):
            return found[0]
    if found := re.search(r"\d+_\d+_\d+", path.rpartition("/")[2]):
        return found[0]
    raise BadInput(f"{public(url)} holds no version", "Use an address that names a release or a commit.")


def template(url: str, version: str) -> str:
    """The address with {version} in each place of the version."""
    match = parts(public(url))
    path = match["path"]
    for found in reversed(versions.occurrences(version, path)):
        place = "{version}" if found[0] == version else f"{{version:{versions.separator(found[0])}}}"
        path = path[: found.start()] + place + path[found.end() :]
    return (match["server"] or "") + path + match["query"]


def name(url: str) -> str:
    """What an upstream is likely called."""
    path = parts(url)["path"].rstrip("/")
    if not is_archive(url) and "{version" not in path:
        return re.split("[/:]", path.removesuffix(".git").rstrip("/"))[-1]
    if forge := _FORGE.search(path):
        return forge["name"]
    stems = (re.sub(f"(?i){ARCHIVE}$", "", part) for part in reversed(PurePosixPath(path).parts))
    words = (re.split(r"[-_.]?v?(?:\{version|\d+[._]\d)", stem)[0] for stem in stems)
    return next(filter(None, words), "")


def identity(url: str) -> str:
    """The same for the usual spellings of one upstream."""
    return url.lower().rstrip("/").removesuffix(".git")
