"""Running git, and the user's repository."""

import functools
import os
import re
import threading
from collections.abc import Container
from pathlib import Path
from typing import NamedTuple

from gpuvendor.errors import BadInput, EnvironmentFault
from gpuvendor.system import console, network, process

GITLINK = "160000"
HERE = ("--git-dir=.", "--work-tree=.")  # within a repository, whose folder of files may not be there yet
_ENV = {"LC_ALL": "C", "GIT_TERMINAL_PROMPT": "0", "GIT_LITERAL_PATHSPECS": "1", "GIT_OPTIONAL_LOCKS": "0"}
# In a vendored folder, a user's relative path to a hook would name one of upstream's files.
_NO_HOOKS = ("-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false")
_reading_settings = threading.Lock()


def attempt(
    *args: str | Path,
    cwd: Path | None = None,
    env: process.Env | None = None,
    feed: str = "",
    timeout: float | None = None,
    hooks: bool = False,
) -> process.Finished:
    full = {**_ENV, **(env or {})}
    argv = ["git", *(() if hooks else _NO_HOOKS), *args]
    return process.capture(argv, cwd=cwd, env=full, feed=os.fsencode(feed), timeout=timeout)


def complaint(result: process.Finished) -> str:
    lines = [line for line in result.err.splitlines() if line.strip()]
    errors = [line for line in lines if re.match(r"fatal|error|ssh|.*Permission denied", line)]
    return console.one_line((errors or lines or [result.ending])[0])


def run(*args: str | Path, cwd: Path | None = None, env: process.Env | None = None, feed: str = "") -> str:
    result = attempt(*args, cwd=cwd, env=env, feed=feed)
    if result.code:
        raise EnvironmentFault(
            f"git failed in {cwd or '.'}: {complaint(result)}", "Fix that, then run it again."
        )
    return result.out


def ask(*args: str | Path, cwd: Path | None = None) -> str | None:
    """The one-line answer to a question, or None when git has none."""
    result = attempt(*args, cwd=cwd)
    return None if result.code else result.out.removesuffix("\n")


def names(*args: str | Path, cwd: Path) -> list[str]:
    """The output of a command that was given -z."""
    return run(*args, cwd=cwd).split("\0")[:-1]


def _settings(*options: str, cwd: Path) -> list[tuple[str, str, str]]:
    """The file, the key and the value of each setting of the system's and the user's that holds there."""
    listed = attempt(*options, "config", "-z", "--list", "--show-scope", "--show-origin", cwd=cwd).out
    return [
        (file, key, value if has_value else "true")
        for scope, file, key, has_value, value in re.findall(
            r"(\w+)\0([^\0]*)\0([^\0\n]*)(\n?)([^\0]*)\0", listed
        )
        if scope in ("system", "global")
    ]


@functools.cache
def _project_settings(folder: Path) -> list[tuple[str, str, str]]:
    return _settings(cwd=folder)


def _as_in_the_project(*options: str, cwd: Path) -> dict[str, str]:
    """Variables for what `includeIf` sets in the project and not in the cache, such as a mirror."""
    with _reading_settings:
        wanted = _project_settings(Path.cwd())
    if not any(key.startswith("includeif.") for _, key, _ in wanted):
        return {}
    read, keys, pairs = {file for file, _, _ in _settings(*options, cwd=cwd)}, set(), []
    for file, key, value in wanted:
        # A key's later values come again too, so that the last still wins.
        if (file not in read or key in keys) and not key.startswith(("include.", "includeif.")):
            keys.add(key)
            pairs.append((key, value))
    first = int(os.environ.get("GIT_CONFIG_COUNT") or 0) if pairs else 0
    env = {"GIT_CONFIG_COUNT": str(first + len(pairs))} if pairs else {}
    for number, (key, value) in enumerate(pairs, first):
        env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return env


def remote(*args: str, cwd: Path, env: process.Env | None = None) -> process.Finished:
    """Talk to a server, with timeouts and retries."""
    silence = network.timeout()
    limits = {"GIT_HTTP_LOW_SPEED_LIMIT": "1", "GIT_HTTP_LOW_SPEED_TIME": str(silence), **(env or {})}
    limits |= _as_in_the_project(*HERE if HERE[0] in args else (), cwd=cwd)
    timeout = 4 * silence if "ls-remote" in args else network.TRANSFER_SECONDS
    for _ in network.attempts():
        result = attempt(*args, cwd=cwd, env=limits, timeout=timeout)
        if not result.code or result.timed_out or not network.TRANSIENT.search(complaint(result)):
            break
    return result


def object_format(commit: str) -> str:
    return "sha256" if len(commit) == 64 else "sha1"


def init_bare(folder: Path, commit: str = "", settings: str = "\tbare = true\n") -> Path:
    """An empty repository that can hold this commit, made without the cost of a process."""
    for name in ("objects/pack", "objects/info", "refs/heads", "refs/tags"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    sha256 = object_format(commit) == "sha256"
    extensions = "[extensions]\n\tobjectformat = sha256\n" if sha256 else ""
    core = f"[core]\n\trepositoryformatversion = {int(sha256)}\n"
    (folder / "config").write_bytes(os.fsencode(extensions + core + settings))
    (folder / "HEAD").write_text("ref: refs/heads/main\n")
    return folder


def quoted(value: str | Path) -> str:
    """Text as a value or a section's name in git's configuration files."""
    return '"' + str(value).replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def resolve_url(url: str, parent: str) -> str:
    """A submodule's URL, which may be relative to that of the repository that holds it."""
    if not url.startswith(("./", "../")):
        return url
    base, separator = parent.rstrip("/"), "/"
    while url.startswith(("./", "../")):
        step, _, url = url.partition("/")
        if step == "..":
            cut = base.rfind("/") if "/" in base else base.rfind(":")
            base, separator = base[:cut], base[cut]
    return base + separator + url


class Submodule(NamedTuple):
    name: str
    url: str
    update: str
    branch: str


def submodules(*source: str | Path, cwd: Path, git_dir: Path | None = None) -> dict[str, Submodule]:
    """The entries of a .gitmodules (`--file PATH` or `--blob ID`), by path."""
    sections: dict[str, dict[str, str]] = {}
    env = {"GIT_DIR": str(git_dir), "GIT_WORK_TREE": "."} if git_dir else {}  # its own may not be there yet
    result = attempt("config", "-z", "--no-includes", "--list", *source, cwd=cwd, env=env)
    if "bad config line" in result.err:
        raise BadInput(f"cannot read .gitmodules in {cwd}: {complaint(result)}", "Fix that line.")
    if result.code and git_dir:
        raise EnvironmentFault(f"git cannot read {git_dir}: {complaint(result)}", "Check it with `git fsck`.")
    for entry in result.out.split("\0"):
        full, _, value = entry.partition("\n")
        if full.startswith("submodule."):
            name, _, setting = full.removeprefix("submodule.").rpartition(".")
            sections.setdefault(name, {})[setting] = value
    return {
        found["path"].rstrip("/"): Submodule(
            name, found.get("url", ""), found.get("update", ""), found.get("branch", "")
        )
        for name, found in sections.items()
        if "path" in found
    }


def gitlinks(*listing: str, cwd: Path) -> dict[str, str]:
    """The commit of each submodule that `ls-files -z --stage` or `ls-tree -rz` lists."""
    entry = re.compile(rf"(?s){GITLINK} (?:commit )?(\w+).*?\t(.*)")
    return {found[2]: found[1] for found in map(entry.match, names(*listing, cwd=cwd)) if found}


class Repository(NamedTuple):
    top: Path
    git_dir: Path
    common_dir: Path
    object_format: str = "sha1"

    def head(self) -> str | None:
        return ask("rev-parse", "--verify", "-q", "HEAD", cwd=self.top)

    def origin(self) -> str:
        return ask("config", "remote.origin.url", cwd=self.top) or str(self.top)

    def submodules(self) -> dict[str, Submodule]:
        return submodules("--file", ".gitmodules", cwd=self.top)

    def gitlinks(self) -> dict[str, str]:
        return gitlinks("ls-files", "-z", "--stage", cwd=self.top)


def discover(folder: Path) -> Repository | None:
    asked = ("--show-toplevel", "--git-dir", "--git-common-dir", "--show-object-format")
    result = attempt("rev-parse", "--path-format=absolute", *asked, cwd=folder)
    if result.code and "not a git repository" not in result.err:
        raise EnvironmentFault(f"git cannot read {folder}: {complaint(result)}", "See `git status` there.")
    if result.code:
        return None
    top, git_dir, common_dir, hashed_with = result.out.split("\n")[:4]
    return Repository(Path(top), Path(git_dir), Path(common_dir), hashed_with)


def working_files(top: Path, unopened: Container[str] = ()) -> list[str]:
    """Tracked files and untracked ones that are not ignored, those of checked-out submodules too."""
    found = []
    for name in dict.fromkeys(names("ls-files", "-zco", "--exclude-standard", cwd=top)):
        name = name.rstrip("/")
        if name not in unopened and os.path.lexists(f"{top}/{name}/.git") and not (top / name).is_symlink():
            found += [f"{name}/{inner}" for inner in working_files(top / name)]
        else:
            found.append(name)
    return found
