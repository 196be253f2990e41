"""One built trial of a target, as its checks need it. It holds only data, so it can go to another machine."""

import os
import re
from pathlib import Path, PurePosixPath

from msgspec import Struct

from gpuvendor.system import process, trees

_LIBRARY = re.compile(r"(lib[^/.]+)\.so(\.\d+)*")


class Watched(Struct, frozen=True):
    """A dependency's files, where the build saw them."""

    name: str
    root: str
    files: trees.Index

    def libraries(self) -> list[PurePosixPath]:
        paths = map(PurePosixPath, self.files)
        return [path for path in paths if _LIBRARY.fullmatch(path.name) and "stubs" not in path.parts]


class Side(Struct, frozen=True):
    cwd: str
    env: dict[str, str]
    paths: dict[str, tuple[str, ...]]  # folders to put first in variables such as PATH
    folder: str  # holds all that was built
    watched: tuple[Watched, ...] = ()
    runtime: tuple[str, ...] = ()  # folders of libraries that no pin supplies
    cudnn_for: str = ""  # the major CUDA release, if the suite was built against cuDNN

    def environment(self) -> dict[str, str]:
        pinned = (str(each.root / path.parent) for each in self.watched for path in each.libraries())
        paths = self.paths | {"LD_LIBRARY_PATH": (*dict.fromkeys(pinned), *self.runtime)}
        return self.env | {name: process.search_path(name, *folders) for name, folders in paths.items()}

    def edited(self) -> list[tuple[str, str]]:
        """Each dependency whose files are no longer the pin's, and the start of a sentence that says so."""
        found = (
            (each, trees.differences(trees.scan(Path(each.root), each.files), each.files))
            for each in self.watched
        )
        return [(each.name, f"the trial changed {names[0]} of") for each, names in found if names]

    def tracing(self, folder: Path) -> dict[str, str]:
        """Variables that make the loader write down each library that it loads, if any is pinned."""
        pinned = any(each.libraries() for each in self.watched)
        return {"LD_DEBUG": "files", "LD_DEBUG_OUTPUT": str(folder / "loaded")} if pinned else {}

    def impostors(self, folder: Path) -> list[str]:
        """The traced libraries that have the name of a pinned one, or of a part of one, and other bytes."""
        pinned = [(each, path) for each in self.watched for path in each.libraries()]
        stems = {path.name.partition(".")[0]: each.name for each, path in pinned}
        genuine = {str(each.root / path) for each, path in pinned}
        contents = {each.files[str(path)].sha256 for each, path in pinned}
        traces = "".join(os.fsdecode(trace.read_bytes()) for trace in folder.glob("loaded.*"))
        found = []
        for loaded in sorted(set(re.findall(r"calling init: (.+)", traces))):
            path, stem = Path(self.cwd, loaded).resolve(), Path(loaded).name.partition(".")[0]
            owner = stems.get(stem) or stems.get(stem.partition("_")[0])
            if (
                owner
                and str(path) not in genuine
                and not ((file := trees.identify(path)) and file.sha256 in contents)
            ):
                found.append(f"{loaded} was loaded, which is not the pinned {owner}")
        return found
