"""Compilers and GPUs: finding them, and telling one from another."""

from gpuvendor.config.settings import Cell
from gpuvendor.toolchains import cuda, host, rocm
from gpuvendor.toolchains.base import Gpu, Missing, Toolchain

__all__ = ["BACKENDS", "Gpu", "Missing", "Toolchain", "find", "gpus"]

BACKENDS = {"cuda": cuda, "rocm": rocm, "host": host}


def find(cell: Cell, *, fetch: bool = True) -> Toolchain:
    """Raises Missing. Without `fetch`, nothing is downloaded."""
    found: Toolchain = BACKENDS[cell.backend].find(cell, fetch=fetch)
    return found


def gpus(backend: str) -> list[Gpu]:
    """The visible GPUs, the one that programs get by default first. Raises Missing."""
    found: list[Gpu] = BACKENDS[backend].gpus()
    return found
