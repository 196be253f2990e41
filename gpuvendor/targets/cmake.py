"""`build: {cmake: DIR}`: configured and built as `cmake -B build && cmake --build build` would."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path

from msgspec.structs import replace

from gpuvendor.environments.run import RunEnvironment
from gpuvendor.provenance import downloads
from gpuvendor.system import process, tools, trees
from gpuvendor.targets import base
from gpuvendor.targets.own import Own
from gpuvendor.targets.reuse import Keep
from gpuvendor.targets.scratch import Scratch
from gpuvendor.targets.slots import Record

_BLIND_RULE = re.compile(r"(?m)^rule (CUSTOM_COMMAND|\S+_LINKER_\S+)$")
_OF_AN_OBJECT = re.compile(r"CMakeFiles/[^/]+\.dir/(.*\.(o|d)|flags\.make|compiler_depend\.\w+|.*\.rsp)$")
_OPTIMISING = re.compile(rb"[\s=,]-O(?![0g])")
_DOWNLOADED = re.compile(r"_deps/[^/]+-(src|subbuild)/")


def _build_dir(scratch: Scratch) -> Path:
    return scratch.root / ("build-gpuvendor" if (scratch.root / "build").is_file() else "build")


class CMake(Own):
    is_ninja = True

    def environment(self, scratch: Scratch, plain: RunEnvironment) -> RunEnvironment:
        return replace(plain, env=plain.env | {"GPUVENDOR_BUILD_DIR": str(_build_dir(scratch))})

    def examine(self, scratch: Scratch, record: Record) -> None:
        folder = _build_dir(scratch)
        rules = [path.read_bytes() for path in (*folder.glob("*.ninja"), *folder.rglob("flags.make"))]
        flags = b" ".join(line for text in rules for line in re.findall(rb"(?m)^ *\w*FLAGS =.*", text))
        record.artifacts = replace(
            record.artifacts,
            seconds=base.work_seconds(folder) or record.artifacts.seconds,
            is_optimised=not flags or bool(_OPTIMISING.search(flags)),
        )

    def is_spent(self, name: str) -> bool:
        return "/CMakeFiles/" in name and name.endswith(".o")

    def source_dir(self, scratch: Scratch) -> Path:
        assert self.target.build
        return scratch.root / (self.target.build.cmake or ".")

    def commands(self, scratch: Scratch) -> Iterator[process.Argv]:
        folder, cmake = _build_dir(scratch), self.cmake(scratch)
        if is_inherited := scratch.keep is Keep.OBJECTS:
            yield from _keep_only_objects(folder, staged={scratch.top / name for name in scratch.index})
        yield [cmake, "-S", self.source_dir(scratch), "-B", folder, *self.options(scratch)]
        is_ninja = (folder / "build.ninja").exists()
        if is_inherited and is_ninja:
            yield [_ninja(folder), "-C", folder, "-t", "cleandead"]
        # Ninja settles what is stale before it starts, so it misses a header that a custom target rewrites.
        for _ in range(2 if is_inherited and is_ninja else 1):
            yield [cmake, "--build", folder, "--", "-k0" if is_ninja else "-k"]

    def cmake(self, scratch: Scratch) -> str:
        """The user's CMake. Ours serves only where there is none."""
        return scratch.request.place.which("cmake") or tools.CMAKE

    def options(self, scratch: Scratch) -> list[str]:
        """What gpuvendor.yaml asks for. All else is left to the project and to CMake's own defaults."""
        request, build = scratch.request, self.target.build
        assert build
        stated = {**build.options, **request.cell.options}
        defines = {
            **request.toolchain.defines,
            **{
                f"FETCHCONTENT_SOURCE_DIR_{name.upper()}": str(material.tree.root)
                for name, material in request.used.items()
                if material.swapped and downloads.is_downloaded(material)
            },
            **{name: value.replace("$PWD", str(scratch.root)) for name, value in stated.items()},
        }
        options = ["--no-warn-unused-cli"]
        if build.preset:
            options.append(f"--preset={build.preset}")
        if generator := defines.pop("CMAKE_GENERATOR", None) or self.generator(scratch):
            options += ["-G", generator]
        return [*options, *(f"-D{name}={value}" for name, value in defines.items())]

    def generator(self, scratch: Scratch) -> str | None:
        """None leaves the choice to a preset, to $CMAKE_GENERATOR or to CMake, which takes make."""
        place = scratch.request.place
        return None if place.which("make") or "CMAKE_GENERATOR" in place.inherited() else "Ninja"


def _ninja(folder: Path) -> str:
    """The one that builds this folder. Another release may not read its log, and would start over."""
    cache = folder / "CMakeCache.txt"
    found = re.search(
        r"(?m)^CMAKE_MAKE_PROGRAM:\w+=(.+)$", cache.read_text(errors="replace") if cache.exists() else ""
    )
    return found[1] if found else tools.NINJA


def _keep_only_objects(folder: Path, staged: Collection[Path]) -> Iterator[process.Argv]:
    """Have configure checks, custom commands and links run again.

    The build tool knows what each object was compiled from, but not what those steps read. The `staged`
    files stay, as a project may commit some in a folder named build.
    """
    rules = folder / "CMakeFiles/rules.ninja"
    if rules.exists():
        if blind := _BLIND_RULE.findall(rules.read_text(errors="replace")):
            yield [_ninja(folder), "-C", folder, "-t", "clean", "-r", *blind]
        (folder / "CMakeCache.txt").unlink(missing_ok=True)
        return
    for name in list(trees.walk(folder)):
        if not (_OF_AN_OBJECT.search(name) or _DOWNLOADED.match(name) or folder / name in staged):
            (folder / name).unlink()
