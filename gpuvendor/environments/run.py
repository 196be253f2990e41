"""One built trial of a target, as its checks need it. It holds only data, so it can go to another machine."""

import os
import re
from pathlib import Path, PurePosixPath

from msgspec import Struct

from gpuvendor.system import process, trees

COPY = "source"  # in a side's folder: the scratch copy of the repository
_LIBRARY = re.compile(r"(lib[^/.]+)\.so(\.\d+)*")
_SEARCHED = ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH")


class PinFiles(Struct, frozen=True):
    """A dependency's files, where the build saw them."""

    name: str
    root: str
    files: trees.Index

    def libraries(self) -> list[PurePosixPath]:
        paths = map(PurePosixPath, self.files)
        return [path for path in paths if _LIBRARY.fullmatch(path.name) and "stubs" not in path.parts]


class RunEnvironment(Struct, frozen=True):
    cwd: str
    env: dict[str, str]
    paths: dict[str, tuple[str, ...]]  # folders to put first in variables such as PATH
    folder: str  # holds all that was built
    pins: tuple[PinFiles, ...] = ()
    runtime: tuple[str, ...] = ()  # folders of libraries that no pin supplies
    cudnn_for: str = ""  # the major CUDA release, if the suite was built against cuDNN
    original: str = ""  # the top of the working tree, if the folder has a copy of it
    made: tuple[str, ...] = ()  # in the folder: the shared libraries that the build made

    @property
    def copy(self) -> Path:
        return Path(self.folder, COPY)

    def environment(self) -> dict[str, str]:
        """The variables to set. Those of the user's that lead into the working tree lead to the copy."""
        pinned = (str(each.root / path.parent) for each in self.pins for path in each.libraries())
        paths = self.paths | {"LD_LIBRARY_PATH": (*dict.fromkeys(pinned), *self.runtime)}
        for name in _SEARCHED:
            if copies := self._copies(os.environ.get(name, "").split(os.pathsep)):
                paths[name] = (*paths.get(name, ()), *copies)
        env = self.env | {name: process.search_path(name, *folders) for name, folders in paths.items()}
        return env | self._redirected({**os.environ, **env})

    def _copies(self, folders: list[str]) -> list[str]:
        real = (Path(os.path.realpath(folder)) for folder in folders if folder.startswith("/"))
        inside = (path for path in real if self.original and path.is_relative_to(self.original))
        copies = (self.copy / path.relative_to(self.original) for path in inside)
        return [str(copy) for copy in copies if copy.exists()]

    def _redirected(self, env: dict[str, str]) -> dict[str, str]:
        """The variables, such as CUTLASS_DIR, that name a dependency's folder in the working tree."""
        roots = (Path(each.root) for each in self.pins if Path(each.root).is_relative_to(self.copy))
        places = "|".join(re.escape(str(root.relative_to(self.copy))) for root in roots)
        if not places:
            return {}
        top = re.compile(rf"{re.escape(self.original)}(?=/({places})(?![\w.-]))")
        naming = {name: value for name, value in env.items() if top.search(value)}
        return {name: top.sub(lambda _: str(self.copy), value) for name, value in naming.items()}

    def tracing(self, traces: Path) -> dict[str, str]:
        """The variables that make a check write down, in that folder, what it loads."""
        env: dict[str, str] = {}
        if self.made or any(each.libraries() for each in self.pins):
            env |= {"LD_DEBUG": "files", "LD_DEBUG_OUTPUT": str(traces / "loaded")}
        if self.original:  # Python then writes a file for each module, under the path of its source
            env |= {"PYTHONPYCACHEPREFIX": str(traces / "bytecode"), "PYTHONDONTWRITEBYTECODE": ""}
        return env
