"""One built trial of a target, as its checks need it. It holds only data, so it can go to another machine."""

import functools
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path, PurePosixPath

from msgspec import Struct

from gpuvendor.system import cache, files, tools, trees
from gpuvendor.system.places import HERE, Place
from gpuvendor.verdict.graph import Leftover

COPY = "source"  # in a side's folder: the scratch copy of the repository
_LIBRARY = re.compile(r"(lib[^/.]+)\.so(\.\d+)*")
_SEARCHED = ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH")
_KEPT = ("HOME", "OLDPWD", "_", "PATH")


def spare_tools() -> tuple[str, str]:
    """The folders of gpuvendor's CMake and Ninja, which go last on PATH."""
    return str(Path(tools.CMAKE).parent), str(_ninja_folder(cache.root()))


@functools.cache
def _ninja_folder(cache_root: Path) -> Path:
    """Ninja gets a folder to itself, since it is installed beside gpuvendor's Python and its scripts."""
    folder = cache_root / "tools" / files.key(tools.NINJA)
    with suppress(FileExistsError):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "ninja").symlink_to(tools.NINJA)
    return folder


class PinFiles(Struct, frozen=True):
    """A dependency's files, where the build saw them."""

    name: str
    root: str
    files: trees.Index
    is_named: bool = True  # in the target's `uses`; else it only lies within the target's reach
    downloads: tuple[str, ...] = ()  # in the side's folder: where the build put the copies that it fetched
    is_in_run_path: bool = False  # the build's outputs find its shared libraries by themselves

    def libraries(self) -> list[PurePosixPath]:
        """The shared libraries that a target which names this pin is to load."""
        paths = [PurePosixPath(name) for name in self.files if self.is_named and ".so" in name]
        return [path for path in paths if _LIBRARY.fullmatch(path.name) and "stubs" not in path.parts]


class Left(Struct, frozen=True):
    """A file that a trial made of a pin, and left outside its folder."""

    path: str
    stamp: tuple[int, int]  # its size and time
    maker: str
    facts: Leftover


class RunEnvironment(Struct, frozen=True):
    cwd: str
    env: dict[str, str]
    paths: dict[str, tuple[str, ...]]  # folders to put first in variables such as PATH
    folder: str  # holds all that was built
    pins: tuple[PinFiles, ...] = ()
    runtime: tuple[str, ...] = ()  # folders of libraries that no pin supplies
    recorder: str = ""  # the folder of what records its launches, if that came with it
    cudnn_for: str = ""  # the major CUDA release, if the suite was built against cuDNN
    original: str = ""  # the top of the working tree, if the folder has a copy of it
    left: tuple[Left, ...] = ()  # by the build
    maker: str = ""  # a key of its pins, toolchain and settings
    place: Place = HERE
    words: dict[str, tuple[str, ...]] = {}  # by setting of the cell: how a command shows it
    own_switches: tuple[str, ...] = ()  # the variables of test tools that the project's scripts name

    @property
    def copy(self) -> Path:
        return Path(self.folder, COPY)

    def environment(self) -> dict[str, str]:
        """The variables to set. Those of the user's that lead into the working tree lead to the copy."""
        paths = self.paths | {"LD_LIBRARY_PATH": ()}
        for name in _SEARCHED:
            if copies := self._copies(os.environ.get(name, "").split(os.pathsep)):
                paths[name] = (*paths.get(name, ()), *copies)
        # The variable would go before a run path, and may lead to another build of a library than that does.
        unfound = (pin for pin in self.pins if not pin.is_in_run_path)
        pinned = (str(pin.root / path.parent) for pin in unfound for path in pin.libraries())
        paths["LD_LIBRARY_PATH"] += (*dict.fromkeys(pinned), *self.runtime)
        env = self.env | {name: self.place.search_path(name, *folders) for name, folders in paths.items()}
        env["PATH"] = os.pathsep.join([env.get("PATH") or self.place.search_path("PATH"), *spare_tools()])
        return env | self._redirected({**os.environ, **self.place.changes(), **env})

    def _copies(self, folders: list[str]) -> list[str]:
        real = (Path(os.path.realpath(folder)) for folder in folders if folder.startswith("/"))
        inside = (path for path in real if self.original and path.is_relative_to(self.original))
        copies = (self.copy / path.relative_to(self.original) for path in inside)
        return [str(copy) for copy in copies if copy.exists()]

    def _redirected(self, env: dict[str, str]) -> dict[str, str]:
        """The variables, such as GITHUB_WORKSPACE or CUTLASS_DIR, that name something that has a copy."""
        if not self.original:
            return {}
        path = re.compile(rf"{re.escape(self.original)}(?![\w.-])((?:/[^\s:;,\"']*)?)")
        roots = tuple(pin.root for pin in self.pins)

        def copied(found: re.Match[str]) -> str:
            copy = f"{self.copy}{found[1]}"
            return copy if Path(copy).exists() or copy.startswith(roots) else found[0]

        naming = (name for name, value in env.items() if name not in _KEPT and path.search(value))
        return {name: path.sub(copied, env[name]) for name in naming}


def names_in(sides: Iterable[RunEnvironment]) -> set[str]:
    return {name for side in sides for pin in side.pins for name in pin.files}
