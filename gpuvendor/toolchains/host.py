"""The C++ compiler."""

import os

from gpuvendor.config.settings import Cell
from gpuvendor.toolchains.base import Gpu, Missing, Program, Toolchain, flags, program


def compiler(cell: Cell) -> Program:
    names = [cell.cxx] if cell.cxx else [os.environ.get("CXX") or "c++", "g++", "clang++"]
    if found := program(*names):
        return found
    raise Missing(f"the C++ compiler {names[0]} is not on PATH", "Install it, or change the cell's `cxx`.")


def find(cell: Cell, *, fetch: bool = True) -> Toolchain:
    env = flags("CXXFLAGS", list(cell.flags))
    try:
        cxx = compiler(cell)
    except Missing:
        if cell.cxx or cell.backend != "host":
            raise
        return Toolchain("host", {}, (), env, {})  # its commands may compile nothing
    named = {"CXX": cxx.path} if cell.cxx else {}
    defines = {"CMAKE_CXX_COMPILER": cxx.path} if cell.cxx else {}
    others = (found.identity for name in (os.environ.get("CC") or "cc", "ld") if (found := program(name)))
    return Toolchain("host", {"cxx": cxx.version}, (cxx.identity, *others), env | named, defines)


def gpus() -> list[Gpu]:
    return []
