"""The compiler flags that a project's own build uses, as far as its files tell."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import msgspec

from gpuvendor.adopt.project_files import ProjectFiles
from gpuvendor.errors import BadInput
from gpuvendor.system import console, files

SIZE_LIMIT = 256 << 20
_FOR_NVCC = r"--expt-relaxed-constexpr|--(?:expt-)?extended-lambda|--use_fast_math"
# What changes the meaning of a source, and names no file. The cell chooses the GPU architectures.
_KEPT = re.compile(
    rf"-[DU].+|-std=.+|-m[a-z][\w=.-]*|-f(openmp|permissive|no-exceptions|no-rtti)|{_FOR_NVCC}"
)
_STANDARD = re.compile(r"""(?:CMAKE_CXX_STANDARD[\s"]+|cxx_std_|-std=(?:c|gnu)\+\+)([12]\d)\b""")
_BUILD_FILES = ("CMakeLists.txt", "setup.py", "Makefile", "meson.build", ".bazelrc")


class _Entry(msgspec.Struct):
    directory: str
    file: str
    command: str = ""
    arguments: list[str] = []


class Flags(NamedTuple):
    flags: list[str]
    include: list[str]  # from the project's root


class ProjectFlags:
    def __init__(self, texts: ProjectFiles) -> None:
        self.root, self.texts = texts.project.root, texts
        self.entries: dict[str, _Entry] = {}
        databases = (
            path
            for depth in ("", "*/", "build/*/")
            for path in sorted(self.root.glob(f"{depth}compile_commands.json"))
        )
        if database := next(filter(Path.is_file, databases), None):
            try:
                data = files.read(database, SIZE_LIMIT, database.name).removeprefix(b"\xef\xbb\xbf")
                listed = msgspec.json.decode(data, type=list[_Entry])
                self.entries = {self._relative(each.directory, each.file): each for each in listed}
            except (BadInput, OSError, ValueError, msgspec.DecodeError) as error:
                console.note(f"Not using {database.relative_to(self.root)}: {console.one_line(str(error))}")

    def _relative(self, directory: str, path: str) -> str:
        return os.path.relpath(os.path.realpath(self.root / directory / path), self.root)

    def of(self, sources: Sequence[str]) -> Flags:
        """Where two sources define a macro or choose a standard differently, the first one counts."""
        entries = [self.entries[source] for source in sources if source in self.entries]
        if not entries:
            return Flags(self._stated(sources), [])
        flags: dict[str, str] = {}
        folders: dict[str, None] = {}
        for entry in entries:
            for word in _words(entry):
                if folder := re.fullmatch(r"(?:-I|-isystem|-iquote)=?(.+)", word):
                    folders[self._relative(entry.directory, folder[1])] = None
                elif _KEPT.fullmatch(word) and str(self.root) not in word and "native" not in word:
                    flags.setdefault(word.partition("=")[0] + "++" * ("++" in word), word)
        return Flags(list(flags.values()), [folder for folder in folders if not folder.startswith("..")])

    def _stated(self, sources: Sequence[str]) -> list[str]:
        """From the build files at and above the sources.

        The standard is the oldest in the nearest file, since a release that needs more breaks that build.
        """
        folders = dict.fromkeys(folder for source in sources for folder in PurePosixPath(source).parents)
        texts = filter(
            None, (self.texts.get(str(folder / name)) for folder in folders for name in _BUILD_FILES)
        )
        codes = [re.sub(r"#.*", "", text.content) for text in texts]
        standards = [f"-std=c++{min(years)}" for years in map(_STANDARD.findall, codes) if years]
        if any(source.endswith(".cu") for source in sources):  # CMake often keeps nvcc's options in a module
            codes += [
                re.sub(r"#.*", "", text.content) for text in self.texts.matching(r"[^/]*\.cmake", _FOR_NVCC)
            ]
        return [*standards[:1], *dict.fromkeys(re.findall(rf"{_FOR_NVCC}|-U__CUDA_NO_\w+", "\n".join(codes)))]


def _words(entry: _Entry) -> Iterator[str]:
    """With an option and its value as one word."""
    try:
        words = iter(entry.arguments or shlex.split(entry.command))
    except ValueError:
        return
    for word in words:
        yield word + next(words, "") if word in ("-I", "-isystem", "-iquote", "-D", "-U") else word
