"""Wheels, through pip, so that its index, mirror and credential settings all apply."""

import functools
import importlib.metadata
import json
import re
import sys
import threading
from datetime import UTC, datetime
from pathlib import Path

from gpuvendor.errors import EnvironmentFault, NotUpstream
from gpuvendor.system import cache, console, network, process

# Headers are the same in each Python's wheel, and a new Python has no wheels of old releases.
_COMMON_PYTHON = "3.12"
_UNREACHABLE = re.compile(r"Could not fetch URL (\S+): (?!404 )(.*?)(?: - skipping)?$", re.MULTILINE)
_ABSENT = re.compile(r"No matching distribution found|Invalid requirement")
# Nothing is installed, and what pip prints is read.
_SETTINGS = {"PIP_QUIET": "0", "PIP_VERBOSE": "0", "PIP_REQUIRE_VIRTUALENV": "0", "PIP_NO_COLOR": "1"}
_at_once = threading.Semaphore(16)  # each pip takes some 50 MB


def _run(*args: str | Path, env: process.Env, timeout: float) -> process.Finished:
    with _at_once:  # -P: a pip.py in the project must not stand in for pip
        argv = [sys.executable, "-Pm", "pip", *args, "--no-input", "--disable-pip-version-check"]
        return process.capture(argv, env={**_SETTINGS, **env}, timeout=timeout)


@functools.cache
def _only_folders() -> dict[str, str]:
    """The settings for --offline. pip's --no-index would still visit a find-links page."""
    listed = _run("config", "list", env={}, timeout=network.TRANSFER_SECONDS).out
    places = " ".join(re.findall(r"(?m)^\S+\.find-links='(.*)'$", listed)).replace("\\n", " ").split()
    local = [place for place in places if not re.match("(?i)https?:", place)]
    return {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": " ".join(local) or str(cache.temporary())}


def _ask(*args: str | Path) -> tuple[process.Finished, dict[str, str]]:
    """With the indexes that failed, and why. pip itself takes those for empty ones."""
    log, silence = cache.temporary() / "pip.log", network.timeout()
    result = _run(
        *args,
        *("--only-binary", ":all:", "--log", log),
        *("--timeout", str(silence), "--retries", str(network.ATTEMPTS - 1)),
        env=_only_folders() if network.offline else {},
        timeout=10 * silence if args[0] == "index" else network.TRANSFER_SECONDS,
    )
    failed = dict(_UNREACHABLE.findall(log.read_text(errors="replace") if log.exists() else ""))
    if result.code:
        return result, failed
    # A list must be whole, but an extra index in object storage answers 403 for a name that it lacks.
    return result, {url: why for url, why in failed.items() if args[0] == "index" and why[:4] != "403 "}


def _pip(*args: str | Path, what: str) -> process.Finished:
    for _ in network.attempts():
        result, failed = _ask(*args)
        if not any(why.startswith(("429 ", "504 ")) for why in failed.values()):  # pip retries the others
            break
    for url, why in failed.items():
        raise EnvironmentFault(f"cannot ask {url} for {what}: {network.cause(why)}", network.REMEDY)
    if result.code and "(constraint)" in result.out + result.err:
        raise EnvironmentFault(
            f"pip's constraints rule out {what}", "Change the file that pip's `constraint` setting names."
        )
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
    return [option for option in options if not network.offline or "=file://" in option]


def _for_any_python(*args: str | Path, what: str) -> process.Finished:
    try:
        return _pip(*args, what=what)
    except NotUpstream:
        return _pip(*args, "--python-version", _COMMON_PYTHON, what=what)


@functools.cache
def versions(name: str, before: float | None = None, options: tuple[str, ...] = ()) -> list[str]:
    """The versions that are not yanked. Offline, those of the last run that asked."""
    record = cache.note("versions", name, before is None, *options)
    if network.offline and (known := cache.load(record, list[str])):
        return known
    dated = ["--uploaded-prior-to", datetime.fromtimestamp(before, UTC).isoformat()] if before else []
    answer = _for_any_python(
        "index", "versions", name, "--pre", "--json", *dated, *_usable(options), what=name
    ).out
    found: list[str] = json.loads(answer.strip().rpartition("\n")[2])["versions"]
    if not network.offline:
        cache.store(record, found)
    return found


def download(name: str, version: str, options: tuple[str, ...] = ()) -> Path:
    folder, what = cache.temporary(), f"{name} {version}"
    with console.step(f"Fetching {what}"):
        # Without the brackets, pip would build a file that is named like the requirement.
        wanted = (f"{name}(=={version})", *_usable(options))
        result = _for_any_python("download", *wanted, "--no-deps", "-d", folder, what=what)
    if yanked := re.search(r"Reason for being yanked: (.*)", result.err):
        console.note(f"{what} was yanked: {console.one_line(yanked[1])}")
    return next(folder.glob("*.whl"))


def installed(name: str) -> importlib.metadata.Distribution | None:
    return next(iter(importlib.metadata.distributions(name=name)), None)
