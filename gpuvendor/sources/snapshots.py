"""One commit of a git upstream, kept in the cache as a shallow repository that never changes."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from gpuvendor.errors import BadInput, EnvironmentFault, NotUpstream
from gpuvendor.sources import history
from gpuvendor.system import cache, files, git, network, process, trees

NESTING_LIMIT = 16
_ANOTHER = "Pin another commit."
_NOT_THERE = ("not our ref", "unadvertised object", "couldn't find remote ref", "no such remote ref")
_ONE_PACK = ("-c", "fetch.unpackLimit=1", "-c", "core.fsync=none", "-c", "fetch.writeCommitGraph=false")
# A pack that crosses no network is not worth the search for deltas, which is most of a shallow fetch.
_LOCAL_SERVER = "--upload-pack=git -c pack.window=0 -c pack.compression=1 upload-pack"
# For a fetch from a repository of the tool's choosing. Protocol 0 serves no commit that has no name.
LOCALLY = {"GIT_ALLOW_PROTOCOL": "file", "GIT_CONFIG_PARAMETERS": "'protocol.version=2'"}
# Upstream chose a nested submodule's URL, so git's rules for addresses that the user did not type apply.
NOT_TYPED = {"GIT_PROTOCOL_FROM_USER": "0"}
# Files as upstream committed them, whatever this user's git would make of them.
_AS_COMMITTED = (
    "core.autocrlf=false",
    "core.eol=lf",
    "core.symlinks=true",
    "core.sparseCheckout=false",
    "core.splitIndex=false",
    "filter.lfs.process=",
    "filter.lfs.smudge=",
    "filter.lfs.required=false",
)


def _fetch(folder: Path, url: str, *wanted: str, env: process.Env | None = None) -> process.Finished:
    """Fetch one commit without its history, or several refspecs with theirs."""
    options = ["--quiet", "--no-auto-gc", "--no-recurse-submodules", "--no-write-fetch-head"]
    if url.startswith(("/", "file://")):
        options.append(_LOCAL_SERVER)
    if len(wanted) > 1:
        options.append("--update-shallow")
    else:
        options.append("--depth=1")
        # A commit that is fetched to a ref brings the tags that name it, which `git describe` will want.
        wanted = (f"{wanted[0]}:refs/pinned",)
    return git.remote("--git-dir=.", *_ONE_PACK, "fetch", *options, "--", url, *wanted, cwd=folder, env=env)


def _copy(folder: Path, repository: Path, commit: str) -> bool:
    return not _fetch(folder, str(repository), commit, env=LOCALLY).code


def _seal(repository: Path) -> str:
    """A key of every file in the repository. Git itself notices damage only where it happens to look."""
    index = trees.scan(repository)
    index.pop("seal", None)
    return files.key(trees.name_of(index), (repository / "refs").is_dir())


def get(url: str, commit: str, nearby: Sequence[Path] = (), depth: int = 0) -> Path:
    """A repository that holds the commit. A checkout `nearby` that has it spares the network."""
    if depth > NESTING_LIMIT:
        raise BadInput(f"{url}: submodules nest past the limit of {NESTING_LIMIT}", _ANOTHER)
    entry = cache.claim("commits", commit + "-" + files.key(url))
    if cache.checked(entry, lambda: cache.load(entry / "seal", str) == _seal(entry) or None):
        return entry
    made = git.init_bare(cache.temporary(), commit)
    repositories = (folder for folder in nearby if (folder / ".git").exists() or (folder / "HEAD").is_file())
    if not any(_copy(made, folder, commit) for folder in repositories):
        network.require(f"commit {commit[:12]} of {url}")
        _download(made, url, commit, NOT_TYPED if depth else {})
    cache.store(made / "seal", _seal(made))
    cache.publish(made, entry)
    return entry


def _download(folder: Path, url: str, commit: str, env: process.Env) -> None:
    result = _fetch(folder, url, commit, env=env)
    if result.code and any(sign in result.err for sign in (*_NOT_THERE, "does not support shallow")):
        whole = git.init_bare(cache.temporary(), commit)
        result = _fetch(whole, url, *history.EVERY_REF, env=env)
        if not result.code and not _copy(folder, whole, commit):
            raise NotUpstream(
                f"{url} has no commit {commit}",
                "Check it. If a force-push orphaned the pin, move on with `bump --to NEW --accept REASON`.",
            )
        files.remove(whole)
    if result.code:
        raise history.unreachable(url, git.complaint(result))


def check_out(git_dir: Path, commit: str, folder: Path, index: Path) -> None:
    """Write a commit's files into an empty folder."""
    args = (f"--git-dir={git_dir}", "--work-tree=.", "read-tree", "--no-recurse-submodules", "--reset", "-u")
    settings = [word for setting in _AS_COMMITTED for word in ("-c", setting)]
    result = git.attempt(*settings, *args, commit, cwd=folder, env={"GIT_INDEX_FILE": str(index)})
    cause = f"cannot check out {commit[:12]}: {git.complaint(result)}"
    if "invalid path" in result.err.lower():
        raise BadInput(cause, "It holds a path that git refuses as unsafe. Pin another commit.")
    if result.code or "error:" in result.err:
        raise EnvironmentFault(cause, "Check the disk, then run it again.")


def nested(git_dir: Path, url: str, commit: str) -> Iterator[tuple[str, git.Submodule, str]]:
    """The path, the entry and the commit of each submodule that a recursive update would fetch."""
    entries = git.submodules("--blob", f"{commit}:.gitmodules", cwd=git_dir, git_dir=git_dir)
    if not entries:
        return
    for path, inner in git.gitlinks(*git.HERE, "ls-tree", "-rz", commit, cwd=git_dir).items():
        if (entry := entries.get(path)) and entry.update != "none":
            if not (files.is_contained(path) and files.is_contained(entry.name)) or entry.url[:1] in "-":
                raise BadInput(f"{url}: the submodule {path!r} has an unsafe name or URL", _ANOTHER)
            yield path, entry._replace(url=git.resolve_url(entry.url, url)), inner


def below(absent: Iterable[str], path: str) -> frozenset[str]:
    """The absent submodules that lie below `path`, by their paths from there."""
    return frozenset(inner.removeprefix(f"{path}/") for inner in absent if inner.startswith(f"{path}/"))


class NestedRefused(history.Refused):
    path = ""


def export(
    url: str,
    commit: str,
    folder: Path,
    nearby: Sequence[Path],
    absent: Collection[str],
    depth: int = 0,
    *,
    only: Collection[str] | None = None,
) -> None:
    """Write a commit's files, and those of its submodules but the `absent` ones, into an empty folder.

    With `only`, take just the submodules at or below these paths.
    """
    snapshot = get(url, commit, nearby, depth)
    check_out(snapshot, commit, folder, cache.temporary() / "index")
    if not (folder / ".gitmodules").is_file():
        return
    for path, entry, inner in nested(snapshot, url, commit):
        if only is not None and not any(Path(path).is_relative_to(wanted) for wanted in only):
            continue
        try:
            if path not in absent:
                close = [near / path for near in nearby]
                export(entry.url, inner, files.inside(folder, path), close, below(absent, path), depth + 1)
        except history.Refused as refusal:
            told = NestedRefused(refusal.cause, refusal.remedy)
            told.path = f"{path}/{refusal.path}" if isinstance(refusal, NestedRefused) else path
            raise told from None


def uninitialised(checkout: Path) -> Iterator[str]:
    """The paths of a checkout's submodules, at any depth, that the user has never initialised."""
    if not (checkout / ".gitmodules").is_file():
        return
    # Not `git.ask`: `status` gets here, and importing GitPython would slow it.
    listed = git.attempt("--git-dir=.git", "config", "--local", "--name-only", "-l", cwd=checkout)
    keys = listed.out.split("\n")
    for path, entry in git.submodules("--file", ".gitmodules", cwd=checkout).items():
        if not files.is_contained(path) or not (folder := checkout / path).is_dir() or folder.is_symlink():
            continue
        if (folder / ".git").exists():
            yield from (f"{path}/{inner}" for inner in uninitialised(folder))
        elif f"submodule.{entry.name}.url" not in keys and not any(folder.iterdir()):
            yield path
