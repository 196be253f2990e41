"""`build: {cmake: DIR}`: configured by CMake, and built by Ninja."""

import re
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from gpuvendor.environments.run import RunEnvironment
from gpuvendor.provenance import downloads
from gpuvendor.system import process, tools
from gpuvendor.targets import base
from gpuvendor.targets.own import Own
from gpuvendor.targets.reuse import Keep
from gpuvendor.targets.scratch import Scratch
from gpuvendor.targets.slots import Record

_BLIND_RULE = re.compile(r"(?m)^rule (CUSTOM_COMMAND|\S+_LINKER_\S+)$")


def _build_dir(scratch: Scratch) -> Path:
    return scratch.root / ("build-gpuvendor" if (scratch.root / "build").is_file() else "build")


class CMake(Own):
    is_ninja = True

    def environment(self, scratch: Scratch, plain: RunEnvironment) -> RunEnvironment:
        return replace(plain, env=plain.env | {"GPUVENDOR_BUILD_DIR": str(_build_dir(scratch))})

    def examine(self, scratch: Scratch, record: Record) -> None:
        record.artifacts = replace(record.artifacts, seconds=base.work_seconds(_build_dir(scratch)))

    def is_spent(self, name: str) -> bool:
        return "/CMakeFiles/" in name and name.endswith(".o")

    def source_dir(self, scratch: Scratch) -> Path:
        assert self.target.build
        return scratch.root / (self.target.build.cmake or ".")

    def commands(self, scratch: Scratch) -> Iterator[process.Argv]:
        request, folder = scratch.request, _build_dir(scratch)
        build, rules = request.target.build, folder / "CMakeFiles/rules.ninja"
        assert build
        if is_inherited := scratch.keep is Keep.OBJECTS:
            # Ninja knows what each object was compiled from. It does not know what a configure check, a
            # custom command or a linker's -l read, so those run again.
            (folder / "CMakeCache.txt").unlink(missing_ok=True)
            if blind := _BLIND_RULE.findall(rules.read_text(errors="replace") if rules.exists() else ""):
                yield [tools.NINJA, "-C", folder, "-t", "clean", "-r", *blind]
        defines = {
            **({} if build.preset else {"CMAKE_BUILD_TYPE": "Release"}),
            "CMAKE_MAKE_PROGRAM": tools.NINJA,
            "CMAKE_BUILD_RPATH_USE_ORIGIN": "ON",  # so that a bundle runs wherever it is unpacked
            **request.toolchain.defines,
            **{
                f"FETCHCONTENT_SOURCE_DIR_{name.upper()}": str(material.tree.root)
                for name, material in request.used.items()
                if material.swapped and downloads.is_downloaded(material)
            },
            **build.options,
            **request.cell.options,
        }
        preset = [f"--preset={build.preset}"] if build.preset else []
        where: list[str | Path] = ["-S", self.source_dir(scratch), "-B", folder, "-G", "Ninja"]
        settings = (f"-D{name}={value}" for name, value in defines.items())
        yield [tools.CMAKE, *where, *preset, "--no-warn-unused-cli", *settings]
        if is_inherited:
            yield [tools.NINJA, "-C", folder, "-t", "cleandead"]
        # Ninja settles what is stale before it starts, so it misses a header that a custom target rewrites.
        for _ in range(2 if is_inherited else 1):
            yield [tools.CMAKE, "--build", folder]
