"""`build: {compile: SOURCES}`: some source files, compiled to objects by a generated CMake project."""

import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from gpuvendor.config.settings import Build
from gpuvendor.system import tools
from gpuvendor.targets import user_python
from gpuvendor.targets.cmake import CMake
from gpuvendor.targets.includes import Includes
from gpuvendor.targets.scratch import Scratch
from gpuvendor.toolchains import Toolchain
from gpuvendor.worktree.materials import Material

_HOST_LANGUAGES = {".c": "C", ".cc": "CXX", ".cpp": "CXX", ".cxx": "CXX", ".c++": "CXX", ".C": "CXX"}
_DEVICE_SUFFIXES = {"CUDA": (".cu",), "HIP": (".cu", ".hip")}


class Objects(NamedTuple):
    """Sources that are compiled alike."""

    sources: Sequence[Path]
    folders: Sequence[Path]
    flags: Sequence[str]
    isolation: bool


def languages(toolchain: Toolchain) -> dict[str, str]:
    """CMake's name for the language of each suffix that this toolchain compiles."""
    present = (name for name in _DEVICE_SUFFIXES if f"CMAKE_{name}_COMPILER" in toolchain.defines)
    return _HOST_LANGUAGES | {suffix: name for name in present for suffix in _DEVICE_SUFFIXES[name]}


def start_of(material: Material) -> str:
    """What the names of a pin's files start with, in `include` and for `Includes`."""
    return material.dependency.manifest.path or f"${material.variable}"


def place(root: Path, used: Mapping[str, Material], name: str) -> Path:
    first, _, rest = name.partition("/")
    for material in used.values():
        if first in (f"${material.variable}", f"${{{material.variable}}}"):
            path = material.dependency.manifest.path
            return (root / path if path else material.tree.root) / rest
    return root / name


def _quoted(values: Iterable[object]) -> str:
    return " ".join('"' + re.sub(r'[\\"$;]', r"\\\g<0>", str(value)) + '"' for value in values)


def _flags(flags: Sequence[str], language: str) -> Iterator[str]:
    has_standard = any(re.match(r"-std=\w+\+\+", flag) for flag in flags)
    for flag in flags if has_standard else ("-std=c++17", *flags):
        if flag.startswith("-std="):
            if ("++" in flag) == (language != "C"):
                yield flag.replace("gnu++", "c++") if language == "CUDA" else flag
        elif language == "CUDA" or not re.match(
            r"--(fdevice|expt|extended|use_fast|ptxas|diag)|-Xptxas", flag
        ):
            yield flag


def project_text(groups: Sequence[Objects], toolchain: Toolchain) -> str:
    """A CMakeLists.txt in which the objects of group N are those of the target objectsN."""
    known = languages(toolchain)
    needed = sorted({known[source.suffix] for group in groups for source in group.sources})
    toolkit = [toolchain.root / "include", toolchain.root / "include/cccl"] if toolchain.root else []
    lines = ["cmake_minimum_required(VERSION 3.28)", f"project(objects {' '.join(needed)})"]
    lines += ["set(CMAKE_CXX_SCAN_FOR_MODULES OFF)", "add_compile_options(-O3)"]
    if ".hip" in known:
        lines.append("add_compile_definitions(__HIP_PLATFORM_AMD__)")
    for number, group in enumerate(groups):
        name = f"objects{number}"
        system = [
            *user_python.header_folders(toolchain.place, group.isolation),
            *filter(toolchain.place.real, toolkit),
        ]
        lines += [
            f"add_library({name} OBJECT {_quoted(group.sources)})",
            f"target_include_directories({name} PRIVATE {_quoted(group.folders)})",
            f"target_include_directories({name} SYSTEM PRIVATE {_quoted(system)})",
        ]
        for language in needed:
            sources = [source for source in group.sources if known[source.suffix] == language]
            lines += [f"set_property(SOURCE {_quoted(sources)} PROPERTY LANGUAGE {language})"]
            if flags := shlex.join(_flags(group.flags, language)):
                # Through a property, since a generator expression would split the flags at a comma or a >.
                shown = f"$<$<COMPILE_LANGUAGE:{language}>:$<TARGET_PROPERTY:{name},FLAGS_{language}>>"
                lines += [
                    f"set_property(TARGET {name} PROPERTY FLAGS_{language} {_quoted([f'SHELL:{flags}'])})",
                    f'target_compile_options({name} PRIVATE "{shown}")',
                ]
    return "".join(f"{line}\n" for line in lines)


def _prefix(scratch: Scratch) -> str:
    return f"{scratch.layout.prefix}/".removeprefix("./")


def _includes(scratch: Scratch) -> Includes:
    prefix, used = _prefix(scratch), scratch.request.used
    files = {
        name.removeprefix(prefix): scratch.top / name for name in scratch.index if name.startswith(prefix)
    }
    for material in used.values():
        start = start_of(material)
        files |= {f"{start}/{name}": place(scratch.root, used, start) / name for name in material.tree.files}
    return Includes(files, {name: start_of(material) for name, material in used.items()})


def _text(scratch: Scratch, build: Build) -> str:
    root, used, toolchain = scratch.root, scratch.request.used, scratch.request.toolchain
    includes = _includes(scratch)
    sources: dict[str, None] = {}
    for pattern in build.compile or ():
        found = sorted(path.relative_to(root).as_posix() for path in (root / pattern, *root.glob(pattern)))
        if not (
            fit := [
                name for name in found if name in includes.files and Path(name).suffix in languages(toolchain)
            ]
        ):
            problem = f"compile: {pattern} matches no source file that a {toolchain.backend} cell compiles"
            return f"message(FATAL_ERROR {_quoted([problem])})\n"
        sources |= dict.fromkeys(fit)
    # Where the project names a pin's folders, they are all that it gets: a header that has moved is a break.
    given = [place(root, used, folder) for folder in build.include]
    homes = {name: place(root, used, start) for name, start in includes.pins.items()}
    open_pins = {
        name for name, home in homes.items() if not any(folder.is_relative_to(home) for folder in given)
    }
    found = [folder for folder in includes.reach(sources)[1] if includes.owner(folder) in open_pins]
    folders = [*given, *(place(root, used, folder) for folder in found)]
    return project_text(
        [Objects([root / name for name in sources], folders, build.flags, build.isolation)], toolchain
    )


class Compile(CMake):
    may_download = False
    is_linked, is_listed = False, True

    def cmake(self, scratch: Scratch) -> str:
        return tools.CMAKE  # the CMake project is ours, so its tools are too

    def generator(self, scratch: Scratch) -> str | None:
        return "Ninja"

    def options(self, scratch: Scratch) -> list[str]:
        return [f"-DCMAKE_MAKE_PROGRAM={tools.NINJA}", *super().options(scratch)]

    def source_dir(self, scratch: Scratch) -> Path:
        assert self.target.build
        file, text = scratch.slot.work / "compile/CMakeLists.txt", _text(scratch, self.target.build)
        if not file.exists() or file.read_text(errors="surrogateescape") != text:
            file.parent.mkdir(exist_ok=True)
            file.write_text(text, errors="surrogateescape")
        return file.parent
