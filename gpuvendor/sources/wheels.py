"""Wheels, through pip, so that its index, mirror and credential settings all apply."""

import functools
import importlib.metadata
import json
import re
import sys
import threading
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from packaging.specifiers import SpecifierSet

from gpuvendor.config.project import Dependency
from gpuvendor.errors import BadInput, EnvironmentFault, Failure, NotUpstream
from gpuvendor.sources import pip_log
from gpuvendor.sources.pip_log import Release
from gpuvendor.system import cache, console, network, pip_settings, process

_UNREACHABLE = re.compile(r"Could not fetch URL (\S+): (?!404 )(.*?)(?: - skipping)?$", re.MULTILINE)
_ABSENT = re.compile(r"No matching distribution found|Invalid requirement")
# Nothing is installed, and what pip prints is read.
_SETTINGS = {"PIP_QUIET": "0", "PIP_VERBOSE": "0", "PIP_REQUIRE_VIRTUALENV": "0", "PIP_NO_COLOR": "1"}
NO_OTHER_INDEX = "--extra-index-url="  # among options: leave out the extra indexes of the user's settings
_at_once = threading.Semaphore(16)  # each pip takes some 50 MB


class Undated(BadInput):
    """The age of a wheel was asked for, and is not known."""


def _run(*args: str | Path, env: process.Env, timeout: float) -> process.Finished:
    with _at_once:  # -P: a pip.py in the project must not stand in for pip
        argv = [sys.executable, "-Pm", "pip", *args, "--disable-pip-version-check"]
        # --no-input would turn the keyring off too. So each request for a user's name gets an empty answer.
        return process.capture(argv, env={**_SETTINGS, **env}, feed=b"\n" * 1000, timeout=timeout)


@functools.cache
def _settings() -> list[tuple[str, str, str]]:
    """The user's pip settings, each as its section, name and value."""
    listed = _run("config", "list", env={}, timeout=network.TRANSFER_SECONDS).out
    return re.findall(r"(?m)^(\S+)\.(\S+)='(.*)'$", listed.replace("\\n", " "))


def _setting(name: str) -> list[str]:
    return [word for _, key, value in _settings() if key == name for word in value.split()]


def variables() -> dict[str, str]:
    """The user's settings for `pip install`, as the variables that would say the same."""
    found = {}
    for wanted in ("global", "install", ":env:"):  # a later section overrules an earlier one
        for section, name, value in _settings():
            if section == wanted:
                found[pip_settings.variable(name)] = value
    left_out = (*_SETTINGS, *pip_settings.LOCATIONS)
    return {name: value for name, value in found.items() if name not in left_out}


def requirement(dependency: Dependency) -> str | None:
    """The line with which pip installs a pin, if it is a PyPI package."""
    package = dependency.manifest.source.pypi
    return f"{package}=={dependency.pin.version}" if package else None


def constraints() -> list[str]:
    """The text of each local file of constraints, and the address of any other."""
    paths = ((place, Path(place.removeprefix("file://"))) for place in _setting("constraint"))
    return [path.read_text(errors="replace") if path.is_file() else place for place, path in paths]


@functools.cache
def _only_folders() -> dict[str, str]:
    """The settings for --offline. pip's --no-index would still visit a find-links page."""
    local = [place for place in _setting("find-links") if not re.match("(?i)https?:", place)]
    return {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": " ".join(local) or str(cache.temporary())}


def _is_extra(page: str, args: Sequence[str | Path]) -> bool:
    """Whether a package's page is on an extra index, and not on the main one."""
    given = (str(argument).removeprefix("--extra-index-url=") for argument in args)
    extras = {console.redact(url).rstrip("/") for url in (*given, *_setting("extra-index-url"))}
    return console.redact(page).rstrip("/").rpartition("/")[0] in extras


def _ask(*args: str | Path, log: Path) -> tuple[process.Finished, dict[str, str]]:
    """Run pip, and also return the indexes that failed, and why. pip itself treats those as empty."""
    silence = network.timeout()
    log.unlink(missing_ok=True)
    env = {"PIP_EXTRA_INDEX_URL": " ", "PIP_NO_INDEX": "0"} if NO_OTHER_INDEX in args else {}
    result = _run(
        *(argument for argument in args if argument != NO_OTHER_INDEX),
        "--only-binary=:all:",
        f"--log={log}",
        f"--timeout={silence}",
        f"--retries={network.ATTEMPTS - 1}",
        env=env | _only_folders() if network.offline else env,
        timeout=10 * silence if args[0] == "index" else network.TRANSFER_SECONDS,
    )
    failed = dict(_UNREACHABLE.findall(log.read_text(errors="replace") if log.exists() else ""))
    if result.code:
        return result, failed
    if args[0] != "index":
        return result, {}
    # A list must be whole, but an extra index in object storage answers 403 for a name that it lacks.
    for url in [url for url, why in failed.items() if why[:4] == "403 " and _is_extra(url, args)]:
        console.note(f"{url} answered 403, so that index is taken not to have the package.")
        del failed[url]
    return result, failed


def _pip(*args: str | Path, what: str, log: Path | None = None) -> process.Finished:
    for _ in network.attempts():
        result, failed = _ask(*args, log=log or cache.temporary() / "pip.log")
        if not any(why.startswith(("429 ", "504 ")) for why in failed.values()):  # pip retries the others
            break
    for url, why in failed.items():
        raise EnvironmentFault(f"cannot ask {url} for {what}: {network.cause(why)}", network.REMEDY)
    if result.code and "(constraint)" in result.out + result.err:
        raise EnvironmentFault(
            f"pip's constraints rule out {what}", "Change the file that pip's `constraint` setting names."
        )
    if undated := re.search(r"Index (\S+) does not provide upload-time", result.err):
        raise Undated(f"{undated[1]} does not date its wheels", "Remove it, or use an index that does.")
    if result.code and _ABSENT.search(result.err):
        network.require(what)
        raise NotUpstream(
            f"pip's index has no wheel of {what} for this machine",
            "Check the name and the version; `pip index versions NAME` lists them.",
        )
    if result.code:
        lines = result.err.strip().splitlines() or [result.ending]
        errors = re.findall(r"(?m)^(?:ERROR: (?!Exception)|\N{MULTIPLICATION SIGN} )(.*)", result.err)
        cause = errors[0] if errors else lines[-1]
        raise EnvironmentFault(f"pip could not get {what}: {console.one_line(cause)}", network.REMEDY)
    return result


def _usable(options: tuple[str, ...]) -> list[str]:
    """Offline, leave out the options that name a server."""
    if not network.offline:
        return list(options)
    return [option for option in options if "://" not in option or "=file://" in option]


def _for_any_python(*args: str | Path, what: str, wanted: str = "") -> tuple[process.Finished, Path]:
    """Run pip for this Python or else for another, whose wheel has the same headers. Return the first log."""
    log = cache.temporary() / "pip.log"
    try:
        return _pip(*args, what=what, log=log), log
    except Failure:
        seen = pip_log.releases(log)
        fitting = [seen[version] for version in SpecifierSet(wanted).filter(seen, prereleases=True)]
        if not fitting or not all(release.python for release in fitting):
            raise
    return _pip(*args, *fitting[0].options, what=what), log


@functools.cache
def releases(name: str, options: tuple[str, ...] = (), before: float | None = None) -> dict[str, Release]:
    """A package's releases that are not yanked, by version. Offline, those of the last run that asked."""
    record = cache.note("releases", name, before is None, *options)
    if network.offline and (known := cache.load(record, dict[str, Release])):
        return known
    dated = ["--uploaded-prior-to", datetime.fromtimestamp(before, UTC).isoformat()] if before else []
    asked = ("index", "versions", name, "--pre", "--json", *dated, *_usable(options))
    if before:  # pip looks at the date only of a wheel that it could take
        log = cache.temporary() / "pip.log"
        result = _pip(*asked, what=name, log=log)
    else:
        result, log = _for_any_python(*asked, what=name)
    listed = json.loads(result.out[result.out.rindex('{"name"') :])["versions"]
    found = dict.fromkeys(listed, Release()) | pip_log.releases(log)
    if not network.offline:
        cache.store(record, found)
    return found


@functools.cache
def allowed(name: str) -> SpecifierSet:
    """The versions that pip's constraints allow. It tells them when it cannot find what it is asked for."""
    if not _setting("constraint"):
        return SpecifierSet()
    folder = cache.temporary()
    nowhere = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(folder)}
    asked = ("download", f"{name}(==0.dev0+none)", "--no-deps", "-d", folder)
    said = _run(*asked, env=nowhere, timeout=network.TRANSFER_SECONDS)
    found = re.search(r"\(constraint\) [\w.-]+([<>=!~]\S*)", said.out + said.err)
    return SpecifierSet(found[1] if found else "")


def download(name: str, version: str, options: tuple[str, ...] = ()) -> Path:
    folder, what = cache.temporary(), f"{name} {version}"
    with console.step(f"Fetching {what}"):
        # Without the brackets, pip would build a file that is named like the requirement.
        wanted = (f"{name}(=={version})", *_usable(options))
        result, _ = _for_any_python(
            "download", *wanted, "--no-deps", "-d", folder, what=what, wanted=f"=={version}"
        )
    if yanked := re.search(r"Reason for being yanked: (.*)", result.err):
        console.note(f"{what} was yanked: {console.one_line(yanked[1])}")
    return next(folder.glob("*.whl"))


def installed(name: str) -> importlib.metadata.Distribution | None:
    return next(iter(importlib.metadata.distributions(name=name)), None)
