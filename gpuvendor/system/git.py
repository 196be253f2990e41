"""Running git, and the user's repository.

Local, read-only queries go through GitPython: `query`, `ask` and `names`. Commands that write or talk to a
server go through `process`, which can time them out and stop them. So do the few listings that `status`
needs (`quick_names`), because importing GitPython would add a quarter to its run time.
"""

import functools
import os
import re
import tempfile
import threading
from collections.abc import Container
from pathlib import Path
from typing import NamedTuple

from gpuvendor.errors import BadInput, EnvironmentFault
from gpuvendor.system import console, network, process

GITLINK = "160000"
HERE = ("--git-dir=.", "--work-tree=.")  # for running inside a git folder that has no working tree yet
_ENV = {"LC_ALL": "C", "GIT_TERMINAL_PROMPT": "0", "GIT_LITERAL_PATHSPECS": "1", "GIT_OPTIONAL_LOCKS": "0"}
# In a vendored folder, a user's relative path to a hook would name one of upstream's files.
_NO_HOOKS = ("-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false")
# A git hook sets these, and they would point a query at the wrong repository. GitPython cannot unset them.
_WITHOUT_HOOK_VARIABLES = ("env", *(f"--unset={name}" for name in process._REPOSITORY_VARIABLES))
_reading_settings = threading.Lock()


def attempt(
    *args: str | Path,
    cwd: Path | None = None,
    env: process.Env | None = None,
    feed: str = "",
    timeout: float | None = None,
    hooks: bool = False,
) -> process.Finished:
    """Run git, and leave it to the caller to look at the exit code."""
    argv = ["git", *args] if hooks else ["git", *_NO_HOOKS, *args]
    return process.capture(
        argv, cwd=cwd, env={**_ENV, **(env or {})}, feed=os.fsencode(feed), timeout=timeout
    )


def complaint(result: process.Finished) -> str:
    """The line of git's error output that best says why it failed."""
    lines = [line for line in result.err.splitlines() if line.strip()]
    errors = [line for line in lines if re.match(r"fatal|error|ssh|.*Permission denied", line)]
    return console.one_line((errors or lines or [result.ending])[0])


def _output(result: process.Finished, cwd: Path | None) -> str:
    if result.code:
        raise EnvironmentFault(
            f"git failed in {cwd or '.'}: {complaint(result)}", "Fix that, then run it again."
        )
    return result.out


def run(*args: str | Path, cwd: Path | None = None, env: process.Env | None = None, feed: str = "") -> str:
    """The output of a command that must succeed."""
    return _output(attempt(*args, cwd=cwd, env=env, feed=feed), cwd)


def _through_gitpython(*args: str | Path, cwd: Path | None, feed: str = "") -> process.Finished:
    """Uses the `Git` wrapper, because GitPython's `Repo` cannot read a SHA-256 repository."""
    from git import Git

    # With -C, a missing folder is an error. GitPython would run the command in the current one instead.
    argv = [*_WITHOUT_HOOK_VARIABLES, "git", "-C", str(cwd or "."), *_NO_HOOKS, *map(str, args)]
    with tempfile.TemporaryFile() as stdin:
        stdin.write(os.fsencode(feed))
        stdin.seek(0)
        code, out, err = Git().execute(
            argv,
            istream=stdin,
            env=_ENV,
            with_extended_output=True,
            with_exceptions=False,
            stdout_as_string=False,
            strip_newline_in_stdout=False,
            start_new_session=True,  # or Ctrl-C would kill git, and that would read as its answer
        )
    return process.Finished(code, os.fsdecode(out), err)


def query(*args: str | Path, cwd: Path, feed: str = "") -> str:
    """The output of a local, read-only command that must succeed."""
    return _output(_through_gitpython(*args, cwd=cwd, feed=feed), cwd)


def ask(*args: str | Path, cwd: Path | None = None) -> str | None:
    """The output of a local, read-only command without its last newline, or None if the command fails."""
    result = _through_gitpython(*args, cwd=cwd)
    return None if result.code else result.out.removesuffix("\n")


def names(*args: str | Path, cwd: Path) -> list[str]:
    """The entries that a local, read-only command prints when given -z."""
    return query(*args, cwd=cwd).split("\0")[:-1]


def quick_names(*args: str | Path, cwd: Path) -> list[str]:
    """Like `names`, but without importing GitPython."""
    return run(*args, cwd=cwd).split("\0")[:-1]


def _settings(*options: str, cwd: Path) -> list[tuple[str, str, str]]:
    """The file, key and value of each system-wide or per-user setting that applies in a folder."""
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
    """Variables that carry the project's `includeIf` settings, such as a mirror, into the cache."""
    with _reading_settings:
        wanted = _project_settings(Path.cwd())
    if not any(key.startswith("includeif.") for _, key, _ in wanted):
        return {}
    files_in_effect = {file for file, _, _ in _settings(*options, cwd=cwd)}
    carried_keys = set()
    carried = []
    for file, key, value in wanted:
        if key.startswith(("include.", "includeif.")):
            continue
        # Once a key is carried, so are its later values, so that the last one still wins.
        if file not in files_in_effect or key in carried_keys:
            carried_keys.add(key)
            carried.append((key, value))
    if not carried:
        return {}
    first = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
    env = {"GIT_CONFIG_COUNT": str(first + len(carried))}
    for number, (key, value) in enumerate(carried, first):
        env[f"GIT_CONFIG_KEY_{number}"] = key
        env[f"GIT_CONFIG_VALUE_{number}"] = value
    return env


def remote(*args: str, cwd: Path, env: process.Env | None = None) -> process.Finished:
    """Talk to a server, with timeouts and retries."""
    silence = network.timeout()
    limits = {"GIT_HTTP_LOW_SPEED_LIMIT": "1", "GIT_HTTP_LOW_SPEED_TIME": str(silence), **(env or {})}
    location = HERE if HERE[0] in args else ()
    limits |= _as_in_the_project(*location, cwd=cwd)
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
    # The working tree that the repository names may not exist yet.
    env = {"GIT_DIR": str(git_dir), "GIT_WORK_TREE": "."} if git_dir else {}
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
    matches = [entry.match(line) for line in quick_names(*listing, cwd=cwd)]
    return {match[2]: match[1] for match in matches if match}


class Repository(NamedTuple):
    top: Path
    git_dir: Path
    common_dir: Path
    object_format: str = "sha1"

    def head(self) -> str | None:
        return ask("rev-parse", "--verify", "-q", "HEAD", cwd=self.top)

    def origin(self) -> str:
        """The address that a submodule's relative URL starts from."""
        return attempt("config", "remote.origin.url", cwd=self.top).out.removesuffix("\n") or str(self.top)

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
    for name in dict.fromkeys(quick_names("ls-files", "-zco", "--exclude-standard", cwd=top)):
        name = name.rstrip("/")
        if name not in unopened and os.path.lexists(f"{top}/{name}/.git") and not (top / name).is_symlink():
            found += [f"{name}/{inner}" for inner in working_files(top / name)]
        else:
            found.append(name)
    return found
