"""What the backends have in common."""

import functools
import json
import os
import re
import sys
from pathlib import Path
from typing import NamedTuple

from gpuvendor.errors import Missing as Missing
from gpuvendor.system import process
from gpuvendor.system.places import HERE, Place
from gpuvendor.toolchains import probe


class Fetchable(Missing):
    """It will be downloaded when a build needs it."""


class Toolchain(NamedTuple):
    backend: str
    versions: dict[str, str]  # for people
    identity: tuple[str, ...]  # for cache keys
    env: dict[str, str]
    defines: dict[str, str]  # for CMake
    arch: tuple[str, ...] = ()
    root: Path | None = None
    place: Place = HERE
    words: dict[str, tuple[str, ...]] = {}  # noqa: RUF012 (by setting of the cell: how a command shows it)


class Gpu(NamedTuple):
    name: str
    arch: str
    uuid: str
    memory: int
    driver: str


@functools.cache
def _probe(*args: str) -> process.Finished:
    return process.capture([sys.executable, "-IS", probe.__file__, *args], timeout=120)


def visible_gpus(*args: str) -> list[Gpu]:
    answer = _probe(*args)
    if answer.code or not (found := json.loads(answer.out.rpartition("\n")[2])):  # a runtime may print a log
        why = answer.err.strip().rpartition("\n")[2] or "the driver shows none"
        raise Missing(f"no GPU: {why}", "Run it on a machine with a GPU, or only build with --require build.")
    return [Gpu(*fields) for fields in found]


class Program(NamedTuple):
    path: str
    real: str  # with no link in it
    version: str
    identity: str


def program(*names: str, place: Place = HERE) -> Program | None:
    """The first of these that is there and runs. Links are not followed: g++ must stay g++."""
    paths = filter(None, map(place.which, names))
    return next(filter(None, (_examine(os.path.abspath(path), place) for path in paths)), None)  # noqa: PTH100


@functools.cache
def _examine(path: str, place: Place) -> Program | None:
    answer = place.capture([path, "--version"], {"LC_ALL": "C"})
    lines = [line for line in answer.out.splitlines() if re.search(r"\d\.\d", line)] or [Path(path).name]
    real, status = place.real(path), None if place.container else Path(path).stat()
    identity = f"{real} {status and (status.st_size, status.st_mtime_ns)} {answer.out}"
    return None if answer.code else Program(path, real, lines[0], identity)


def flags(variable: str, added: list[str], place: Place) -> dict[str, str]:
    return {variable: " ".join([place.inherited().get(variable, ""), *added]).strip()} if added else {}
