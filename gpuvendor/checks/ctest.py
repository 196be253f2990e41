"""Running CTest, and asking it where each test is defined."""

import re
from collections.abc import Sequence
from pathlib import Path

import msgspec

from gpuvendor.config.settings import Check
from gpuvendor.environments.run import RunEnvironment
from gpuvendor.system import process, tools

_PASSED_OUTPUT = 8192  # bytes of a passing test's output that CTest keeps; its summary comes last


class _Test(msgspec.Struct):
    name: str
    backtrace: int | None = None


class _Node(msgspec.Struct):
    file: int
    parent: int | None = None


class _Backtraces(msgspec.Struct):
    files: list[str]
    nodes: list[_Node]


class _Listing(msgspec.Struct, rename="camel"):
    tests: list[_Test]
    backtrace_graph: _Backtraces


def _start(side: RunEnvironment) -> list[str | Path]:
    return [side.place.which("ctest") or tools.CTEST, "--test-dir", side.env["GPUVENDOR_BUILD_DIR"]]


def command(check: Check, side: RunEnvironment, result: Path, only: Sequence[str]) -> process.Argv:
    argv = _start(side)
    if only and all(re.fullmatch(r"[\w./-]+", name) for name in only):
        argv += ["-R", f"^({'|'.join(only)})$"]
    argv += ["--test-output-size-passed", str(_PASSED_OUTPUT), "--test-output-truncation", "middle"]
    argv += ["--output-junit", result, "--output-on-failure", "--no-tests=error"]
    return [*argv, *check.ctest] if isinstance(check.ctest, tuple) else argv


def sources(side: RunEnvironment) -> dict[str, str]:
    """The CMakeLists.txt that adds each test. A function that it calls for that may be anybody's."""
    answer = side.place.capture([*_start(side), "--show-only=json-v1"], side.environment())
    try:
        listing = msgspec.json.decode(answer.out, type=_Listing)
    except (msgspec.DecodeError, UnicodeError):
        return {}  # so every test counts as the project's own
    found = {}
    backtraces = listing.backtrace_graph
    for test in listing.tests:
        at = test.backtrace
        while at is not None:
            found[test.name] = backtraces.files[backtraces.nodes[at].file]
            at = backtraces.nodes[at].parent
    return found
