"""What a git upstream says of its tags, branches and commits. No files are fetched here."""

import functools
import math
import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from gpuvendor.errors import EnvironmentFault
from gpuvendor.system import cache, console, files, git, network

LOG_LIMIT = 300
EVERY_REF = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
# The mailmap is a file of HEAD, which a history without files would try to fetch.
_LOG = ("log", "--no-mailmap", "--no-show-signature")
_REFUSAL = re.compile(
    r"Authentication failed|could not read Username|Permission denied|Host key verification|error: 40[134]"
    r"|(?i:repository.* not found)|does not appear to be a git repository"
)
_NO_LAZY_FETCH = {"GIT_ALLOW_PROTOCOL": "none"}


class Refs(NamedTuple):
    """Commits by name. An annotated tag stands for its commit."""

    tags: dict[str, str]
    branches: dict[str, str]


class Dates(NamedTuple):
    committed: float
    published: float  # later, where an annotated tag says so


def orphaned(commit: str) -> str:
    return f"no upstream branch or tag holds {commit}: a force-push may have orphaned it"


class Refused(EnvironmentFault):
    """The server answered: the repository is private, or gone."""


def unreachable(url: str, complaint: str) -> EnvironmentFault:
    kind = Refused if _REFUSAL.search(complaint) else EnvironmentFault
    return kind(f"cannot reach {url}: {complaint}", network.REMEDY)


@functools.cache
def refs(url: str) -> Refs:
    record = cache.note("refs", url)
    if network.offline and (known := cache.load(record, Refs)):
        return known
    network.require(f"the list of the tags of {url}")
    result = git.remote("ls-remote", "--tags", "--heads", "--", url, cwd=cache.root())
    if result.code:
        raise unreachable(url, git.complaint(result))
    found = Refs({}, {})
    for commit, kind, name in re.findall(r"(?m)^(\w+)\trefs/(tags|heads)/([^-].*)$", result.out):
        if name.isprintable():
            (found.tags if kind == "tags" else found.branches)[name.removesuffix("^{}")] = commit
    cache.store(record, found)
    return found


def compare_link(url: str, old: str, new: str) -> str:
    forge = re.fullmatch(r"(?:\w+://)?(?:[^/@]+@)?((?:github|gitlab)\.[\w.-]+)[:/](.+?)(?:\.git)?/?", url)
    return f"https://{forge[1]}/{forge[2]}/compare/{quote(old)}...{quote(new)}" if forge else ""


def folder_of(url: str) -> Path:
    """Where the cache keeps upstream's history, if it has been fetched."""
    return cache.claim("histories", files.key(url))


@functools.cache
def _updated(url: str) -> Path:
    entry = folder_of(url)
    if network.offline and entry.exists():
        return entry
    network.require(f"the history of {url}")
    with files.locked(cache.lock_file(f"history-{entry.name}"), f"the history of {console.redact(url)}"):
        if entry.exists() and not _fetch(url, entry):
            return entry
        # The first time, or after damage to the last copy. Any commit tells the repository's hash function.
        tags, branches = refs(url)
        made = git.init_bare(cache.temporary(), next(iter((tags | branches).values()), ""))
        if complaint := _fetch(url, made):
            raise unreachable(url, complaint)
        cache.discard(entry)
        cache.publish(made, entry)
    return entry


def _fetch(url: str, folder: Path) -> str:
    """Fetch every branch and tag, without files. Return git's complaint if that fails."""
    options = ("-q", "--prune", "--filter=tree:0", "--no-auto-gc", "--update-head-ok", "--update-shallow")
    fetch = ("--git-dir=.", "-c", f"remote.origin.url={url}", "fetch", *options, "origin", *EVERY_REF)
    # Git would look up a shallow upstream's oldest commits with another fetch, and so on without end.
    result = git.remote(*fetch, cwd=folder, env={"GIT_NO_LAZY_FETCH": "1"})
    return git.complaint(result) if result.code else ""


@functools.cache
def _tag_dates(folder: Path) -> dict[str, Dates]:
    form = "--format=%(refname:lstrip=2) %(committerdate:unix)%(*committerdate:unix) %(creatordate:unix)"
    listed = git.run("--git-dir=.", "for-each-ref", form, "refs/tags", cwd=folder, env=_NO_LAZY_FETCH)
    return {
        tag: Dates(float(made or tagged), max(float(made or 0), float(tagged)))
        for tag, made, tagged in re.findall(r"(?m)^(\S+) (\d*) (\d+)$", listed)
    }


def tags_before(repository: Path, commit: str) -> str:
    """The tags among a commit's ancestors, as lines of git's packed-refs."""
    form = ("for-each-ref", f"--merged={commit}", "--format=%(objectname) %(refname)", "refs/tags")
    result = git.attempt(*git.HERE, *form, cwd=repository, env=_NO_LAZY_FETCH)
    return "" if result.code else result.out


class History:
    """Upstream's commits, without their files."""

    def __init__(self, url: str) -> None:
        self.folder = _updated(url)

    def _ask(self, *args: str) -> list[str] | None:
        result = git.attempt("--git-dir=.", *args, cwd=self.folder, env=_NO_LAZY_FETCH)
        return None if result.code else result.out.split("\n")[:-1]

    def commit(self, ref: str) -> str | None:
        found = self._ask("rev-parse", "--verify", "-q", "--end-of-options", f"{ref}^{{commit}}")
        return found[0] if found else None

    def is_shallow(self) -> bool:
        return self._ask("rev-parse", "--is-shallow-repository") == ["true"]

    def is_reachable(self, commit: str) -> bool:
        return bool(self._ask("for-each-ref", "--count=1", "--contains", commit))

    def is_ancestor(self, older: str, newer: str) -> bool:
        return self._ask("merge-base", "--is-ancestor", older, newer) is not None

    def tags(self, relation: str, commit: str) -> set[str]:
        """The tags that git's `--merged` or `--contains`, whichever `relation` names, gives for a commit."""
        return set(
            self._ask("for-each-ref", "--format=%(refname:lstrip=2)", f"--{relation}={commit}", "refs/tags")
            or ()
        )

    def date(self, commit: str) -> float:
        made = self._ask(*_LOG, "-1", "--format=%ct", commit, "--")
        return float(made[0] or math.inf) if made else math.inf

    def tag_dates(self, tag: str) -> Dates:
        return _tag_dates(self.folder).get(tag, Dates(math.inf, math.inf))

    def newest_before(self, commit: str, moment: float) -> str | None:
        found = self._ask("rev-list", "-1", "--first-parent", f"--min-age={int(moment)}", commit)
        return found[0] if found else None

    def between(self, old: str, new: str, *options: str) -> list[str] | None:
        """The commits that only `new` has, newest first."""
        return self._ask("rev-list", *options, f"{old}..{new}")

    def log(self, old: str, new: str) -> tuple[str, ...]:
        form = (f"-{LOG_LIMIT}", "--abbrev=10", "--format=%h %s")
        return tuple(
            console.one_line(line, 200) for line in self._ask(*_LOG, *form, f"{old}..{new}", "--") or ()
        )
