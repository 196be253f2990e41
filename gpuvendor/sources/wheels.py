"""Wheels, through pip, so that its index, mirror and credential settings all apply."""

import importlib.metadata
import json
import re
import sys
from datetime import UTC, datetime
from pathlib import Path

from gpuvendor.errors import EnvironmentFault, NotUpstream
from gpuvendor.system import cache, console, network, process

TRANSFER_SECONDS = 3600
# Headers are the same in each Python's wheel, and a new Python has no wheels of old releases.
_COMMON_PYTHON = "3.12"
_UNREACHABLE = re.compile(r"Could not fetch URL \S+ (?!404 )(.*?)(?: - skipping)?$", re.MULTILINE)
_ABSENT = re.compile(r"No matching distribution found|Invalid requirement")


def _pip(*args: str | Path, what: str) -> str:
    """What pip printed. It takes an index that it cannot reach for an empty one; this does not."""
    log = cache.temporary() / "pip.log"
    limits = ["--timeout", str(network.patience()), "--retries", str(network.ATTEMPTS - 1)]
    quiet = ["--no-input", "--disable-pip-version-check", "--log", str(log)]
    argv = [sys.executable, "-m", "pip", *args, "--only-binary", ":all:", *limits, *quiet]
    local = {"PIP_NO_INDEX": "1"} if network.offline else {}
    result = process.capture(argv, cwd=log.parent, env=local, timeout=TRANSFER_SECONDS)
    unreachable = _UNREACHABLE.search(log.read_text(errors="replace")) if log.exists() else None
    if unreachable and (result.code or args[0] == "index"):
        cause = unreachable[1].rpartition(">: ")[2].strip("'\")")
        raise EnvironmentFault(
            f"cannot ask pip's index for {what}: {console.one_line(cause)}", network.REMEDY
        )
    if result.code and _ABSENT.search(result.err):
        network.require(what)
        raise NotUpstream(
            f"pip's index has no wheel of {what} for this machine",
            "Check the name and the version; `pip index versions NAME` lists them.",
        )
    if result.code:
        lines = result.err.strip().splitlines() or [result.ending]
        cause = next((line for line in lines if line.lower().startswith("error")), lines[-1])
        raise EnvironmentFault(f"pip could not get {what}: {console.one_line(cause)}", network.REMEDY)
    return result.out


def _for_any_python(*args: str | Path, what: str) -> str:
    try:
        return _pip(*args, what=what)
    except NotUpstream:
        return _pip(*args, "--python-version", _COMMON_PYTHON, what=what)


def versions(name: str, before: float | None = None) -> list[str]:
    """The versions that are not yanked."""
    dated = ["--uploaded-prior-to", datetime.fromtimestamp(before, UTC).isoformat()] if before else []
    answer = _for_any_python("index", "versions", name, "--pre", "--json", *dated, what=name)
    found: list[str] = json.loads(answer.strip().rpartition("\n")[2])["versions"]
    return found


def download(name: str, version: str) -> Path:
    folder = cache.temporary()
    with console.step(f"Fetching {name} {version}"):
        _for_any_python("download", f"{name}=={version}", "--no-deps", "-d", folder, what=f"{name} {version}")
    return next(folder.glob("*.whl"))


def installed(name: str) -> importlib.metadata.Distribution | None:
    return next(iter(importlib.metadata.distributions(name=name)), None)
