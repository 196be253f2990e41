"""What the backends have in common."""

import functools
import json
import os
import re
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

from gpuvendor.errors import EnvironmentFault
from gpuvendor.system import process
from gpuvendor.toolchains import probe


class Missing(EnvironmentFault):
    """This machine lacks a toolchain or a GPU. A gate that needs it is reported as not run."""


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
    version: str
    identity: str


def program(*names: str) -> Program | None:
    """The first of these that is there and runs. Links are not followed: g++ must stay g++."""
    paths = filter(None, map(shutil.which, names))
    return next(filter(None, (_examine(os.path.abspath(path)) for path in paths)), None)  # noqa: PTH100


@functools.cache
def _examine(path: str) -> Program | None:
    answer, status = process.capture([path, "--version"], env={"LC_ALL": "C"}, timeout=60), Path(path).stat()
    lines = [line for line in answer.out.splitlines() if re.search(r"\d\.\d", line)] or [Path(path).name]
    identity = f"{Path(path).resolve()} {status.st_size} {status.st_mtime_ns} {answer.out}"
    return None if answer.code else Program(path, lines[0], identity)


def flags(variable: str, added: list[str]) -> dict[str, str]:
    return {variable: " ".join([os.environ.get(variable, ""), *added]).strip()} if added else {}
