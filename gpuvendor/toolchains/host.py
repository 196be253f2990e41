"""The C++ compiler."""

from gpuvendor.config.settings import Cell
from gpuvendor.system.places import HERE, Place
from gpuvendor.toolchains.base import Backend, Missing, Program, Toolchain, flags, program

_USUAL = ("c++", "g++", "clang++")


def chosen(cell: Cell, place: Place) -> list[str]:
    """The compiler that the cell names or an environment brings, if any."""
    brought = [*filter(None, [place.variables.get("CXX")]), *place.brought(*_USUAL)]
    return [cell.cxx] if cell.cxx else brought[:1]


def compiler(cell: Cell, place: Place = HERE) -> Program:
    names = chosen(cell, place) or [place.inherited().get("CXX") or _USUAL[0], *_USUAL[1:]]
    if found := program(*names, place=place):
        return found
    where = f"in {place.container.image}" if place.container else "on PATH"
    raise Missing(f"the C++ compiler {names[0]} is not {where}", "Install it, or change the cell's `cxx`.")


def c_compiler(cell: Cell, place: Place) -> str | None:
    """One that can compile C, as a C++ compiler also does when it is told to."""
    names = [*filter(None, [place.inherited().get("CC")]), "cc", *chosen(cell, place), *_USUAL]
    found = program(*names, place=place)
    return found.path if found else None


def find(cell: Cell, place: Place) -> Toolchain:
    env = flags("CXXFLAGS", list(cell.flags), place)
    try:
        cxx = compiler(cell, place)
    except Missing:
        if cell.cxx or cell.has_gpu:
            raise
        return Toolchain("host", {}, (), env, {})  # its commands may compile nothing
    named = {"CXX": cxx.path} if chosen(cell, place) else {}
    defines = {"CMAKE_CXX_COMPILER": cxx.path} if named else {}
    others = (program(name, place=place) for name in (place.inherited().get("CC") or "cc", "ld"))
    identity = (cxx.identity, *(found.identity for found in others if found))
    words: dict[str, tuple[str, ...]] = {"cxx": (cxx.path, cxx.real)}
    return Toolchain("host", {"cxx": cxx.version}, identity, env | named, defines, words=words)


class Host(Backend):
    def find(self, cell: Cell, place: Place, *, fetch: bool = True) -> Toolchain:
        return find(cell, place)
