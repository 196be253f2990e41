"""Compilers and GPUs: finding them, and telling one from another."""

from gpuvendor.config.settings import Cell
from gpuvendor.system.places import HERE, Place
from gpuvendor.toolchains import cuda, host, rocm
from gpuvendor.toolchains.base import Gpu, Missing, Toolchain

__all__ = ["BACKENDS", "Gpu", "Missing", "Toolchain", "find", "gpus"]

BACKENDS = {"cuda": cuda, "rocm": rocm, "host": host}


def find(cell: Cell, *, fetch: bool = True, place: Place = HERE) -> Toolchain:
    """Raises Missing. Without `fetch`, nothing is downloaded."""
    found: Toolchain = BACKENDS[cell.backend].find(cell, place, fetch=fetch)
    words = {flag: (flag,) for flag in cell.flags} | found.words
    return found._replace(identity=(*found.identity, place.key), place=place, words=words)


def gpus(backend: str) -> list[Gpu]:
    """The visible GPUs, the one that programs get by default first. Raises Missing."""
    found: list[Gpu] = BACKENDS[backend].gpus()
    return found
