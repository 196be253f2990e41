"""Compilers and GPUs: finding them, and telling one from another."""

from gpuvendor.config.settings import Cell
from gpuvendor.system.places import HERE, Place
from gpuvendor.toolchains import cuda, host, rocm
from gpuvendor.toolchains.base import Backend, Gpu, Missing, Toolchain, Watch

__all__ = ["BACKENDS", "Backend", "Gpu", "Missing", "Toolchain", "Watch", "find", "gpus"]

BACKENDS: dict[str, Backend] = {"cuda": cuda.Cuda(), "rocm": rocm.Rocm(), "host": host.Host()}


def find(cell: Cell, *, fetch: bool = True, place: Place = HERE) -> Toolchain:
    """The cell's compilers. Raises Missing. Without `fetch`, nothing is downloaded."""
    found = BACKENDS[cell.backend].find(cell, place, fetch=fetch)
    words = {flag: (flag,) for flag in cell.flags} | found.words
    return found._replace(identity=(*found.identity, place.key), place=place, words=words)


def gpus(backend: str) -> list[Gpu]:
    """The visible GPUs, the one that programs get by default first. Raises Missing."""
    return BACKENDS[backend].gpus()
