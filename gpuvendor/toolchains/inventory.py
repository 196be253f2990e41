"""What this machine has. Nothing is downloaded to find out."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple, get_args

from gpuvendor import toolchains
from gpuvendor.config.settings import Backend, Cell
from gpuvendor.toolchains import base, host


class Item(NamedTuple):
    name: str
    found: bool
    detail: str
    remedy: str = ""


def take(cells: Mapping[str, Cell]) -> list[Item]:
    plain = [Cell(backend=backend) for backend in get_args(Backend)]
    with_gpu = [cell for cell in plain if cell.has_gpu]
    groups = [
        look("git", _git),
        look("C++ compiler", lambda: [host.compiler(Cell(backend="host")).version]),
        *(look(f"{cell.backend} toolchain", partial(_toolchain, cell)) for cell in with_gpu),
        *(look(f"{cell.backend} GPU", partial(_gpus, cell.backend)) for cell in with_gpu),
        *(look(f"cell {name}", partial(_toolchain, cell)) for name, cell in cells.items()),
    ]
    return [item for group in groups for item in group]


def look(name: str, describe: Callable[[], list[str]]) -> list[Item]:
    try:
        return [Item(name, True, detail) for detail in describe()]
    except base.Missing as missing:
        return [Item(name, False, missing.cause, missing.remedy)]


def _git() -> list[str]:
    if not (found := base.program("git")):
        raise base.Missing("not on PATH", "Install git 2.31 or later.")
    return [found.version]


def _toolchain(cell: Cell) -> list[str]:
    return [", ".join(map(" ".join, toolchains.find(cell, fetch=False).versions.items()))]


def _gpus(backend: str) -> list[str]:
    found = toolchains.gpus(backend)
    return [f"{gpu.name} ({gpu.arch}), {gpu.memory >> 30} GiB, driver {gpu.driver}" for gpu in found]
