"""What this machine has. Nothing is downloaded to find out."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from gpuvendor import toolchains
from gpuvendor.config.settings import Cell
from gpuvendor.toolchains import base, host

_TOOLS = {
    "git": "Install git 2.31 or later.",
    "ccache": "Optional: it makes the second side's build quicker.",
}


class Item(NamedTuple):
    name: str
    found: bool
    detail: str
    remedy: str = ""


def take(cells: Mapping[str, Cell]) -> list[Item]:
    items = [
        Item(name, True, found.version)
        if (found := base.program(name))
        else Item(name, False, "not on PATH", remedy)
        for name, remedy in _TOOLS.items()
    ]
    plain = {f"{backend} toolchain": Cell(backend=backend) for backend in ("cuda", "rocm")}
    items += [_compiler(), *(_toolchain(*each) for each in plain.items()), *_gpus("cuda"), *_gpus("rocm")]
    return items + [_toolchain(f"cell {name}", cell) for name, cell in cells.items()]


def _compiler() -> Item:
    try:
        return Item("C++ compiler", True, host.compiler(Cell(backend="host")).version)
    except base.Missing as missing:
        return Item("C++ compiler", False, missing.cause, missing.remedy)


def _toolchain(name: str, cell: Cell) -> Item:
    try:
        versions = toolchains.find(cell, fetch=False).versions
    except base.Missing as missing:
        return Item(name, False, missing.cause, missing.remedy)
    return Item(name, True, ", ".join(f"{tool} {version}" for tool, version in versions.items()))


def _gpus(backend: str) -> Iterator[Item]:
    try:
        for gpu in toolchains.gpus(backend):
            yield Item(
                f"{backend} GPU",
                True,
                f"{gpu.name} ({gpu.arch}), {gpu.memory >> 30} GiB, driver {gpu.driver}",
            )
    except base.Missing as missing:
        yield Item(f"{backend} GPU", False, missing.cause, missing.remedy)
