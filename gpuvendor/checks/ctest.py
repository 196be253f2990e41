"""Running CTest, and asking it where each test is defined."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from gpuvendor.config.settings import Check
from gpuvendor.environments.run import RunEnvironment
from gpuvendor.system import process, tools

_PASSED_OUTPUT = 8192  # bytes of a passing test's output that CTest keeps; its summary comes last


class _Property(msgspec.Struct):
    name: str
    value: Any


class _Test(msgspec.Struct):
    name: str
    backtrace: int | None = None
    properties: list[_Property] = []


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
    wanted = _with_prerequisites(side, only) if only else ()
    if wanted and all(re.fullmatch(r"[\w./-]+", name) for name in wanted):
        # As with --case, a name also chooses the tests that go on from it with a dot.
        argv += ["-R", f"^({'|'.join(wanted)})([.]|$)"]
    argv += ["--test-output-size-passed", str(_PASSED_OUTPUT), "--test-output-truncation", "middle"]
    argv += ["--output-junit", result, "--output-on-failure", "--no-tests=error"]
    return [*argv, *check.ctest] if isinstance(check.ctest, tuple) else argv


def _listing(side: RunEnvironment) -> _Listing:
    """It is empty if CTest's answer cannot be read."""
    answer = side.place.capture([*_start(side), "--show-only=json-v1"], side.environment())
    try:
        return msgspec.json.decode(answer.out, type=_Listing)
    except (msgspec.DecodeError, UnicodeError):
        return _Listing([], _Backtraces([], []))


def _with_prerequisites(side: RunEnvironment, names: Sequence[str]) -> list[str]:
    """CTest adds a chosen test's fixtures by itself, but not the tests that it DEPENDS on."""
    depends = {
        test.name: stated.value
        for test in _listing(side).tests
        for stated in test.properties
        if stated.name == "DEPENDS"
    }
    found = list(names)
    for name in found:  # which grows
        found += [other for other in depends.get(name, ()) if other not in found]
    return found


def sources(side: RunEnvironment) -> dict[str, str]:
    """The CMakeLists.txt that adds each test. A function that it calls for that may be anybody's."""
    listing = _listing(side)
    found = {}
    backtraces = listing.backtrace_graph
    for test in listing.tests:
        at = test.backtrace
        while at is not None:
            found[test.name] = backtraces.files[backtraces.nodes[at].file]
            at = backtraces.nodes[at].parent
    return found
