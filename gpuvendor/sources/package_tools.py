"""Running a package manager, and telling its refusals from the machine's faults."""

import re
import shutil
from pathlib import Path

from gpuvendor.errors import EnvironmentFault, Missing, Unsolvable
from gpuvendor.system import cache, console, network, process

REASON_WIDTH = 1200
_MACHINE = re.compile(
    r"(?i)error sending request|dns error|timed out|failed to fetch|failed to download (?!and build)"
    r"|status (client|server) error|could not be queried|connection ?(error|refused|reset)"
    r"|attempts to connect|authorization error|no space left|cannot allocate memory|permission denied"
    r"|read-only file system"
)
_DECORATION = re.compile(r"[\u2500-\u257f\u25b6\u00d7]+")


def find(name: str, file: str, remedy: str) -> str:
    if not (program := shutil.which(name)):
        raise Missing(f"{file} needs {name}, which is not on PATH", remedy)
    return program


def run(argv: process.Argv, cwd: Path, env: process.Env, what: str) -> str:
    """Return what the tool printed. Raises Unsolvable, with the tool's own reason, if it refuses."""
    done = process.capture(argv, cwd=cwd, env={"NO_COLOR": "1", **env}, timeout=network.TRANSFER_SECONDS)
    if not done.code:
        return done.out
    said = _DECORATION.sub(" ", done.err.strip() or done.out.strip() or done.ending)
    if first := re.search(r"(?im)^\s*error\b|no solution found", said):  # after any lines of progress
        said = said[first.start() :].strip().removeprefix("error:")
    reason = console.one_line(said.replace(f"{cwd}/", "").replace(str(cwd), "."), REASON_WIDTH)
    network.require(what)
    if done.code < 0 or _MACHINE.search(said):
        raise EnvironmentFault(f"{Path(argv[0]).name} could not get {what}: {reason}", network.REMEDY)
    raise Unsolvable(reason)


def make_virtual_environment(python: str, folder: Path) -> None:
    """Make an empty one. Over a conda environment in the cache, it sees that one's packages."""
    shares = ["--system-site-packages"] if Path(python).is_relative_to(cache.root()) else []
    made = process.capture(
        [python, "-Im", "venv", "--without-pip", "--symlinks", *shares, folder], timeout=120
    )
    if made.code:
        cause = f"{python} cannot make a virtual environment: {console.one_line(made.err or made.out)}"
        raise EnvironmentFault(cause, "Install its venv module.")
