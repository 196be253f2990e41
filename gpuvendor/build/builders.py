"""The three ways to build a project's own target. Each gives the commands to run, in order."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

from gpuvendor.build import pep517, proof
from gpuvendor.build.base import Order
from gpuvendor.build.reuse import Keep
from gpuvendor.checks.commands import shell
from gpuvendor.config.settings import Build
from gpuvendor.system import process, tools

_BLIND_RULE = re.compile(r"(?m)^rule (CUSTOM_COMMAND|\S+_LINKER_\S+)$")


def build_dir(root: Path) -> Path:
    return root / ("build-gpuvendor" if (root / "build").is_file() else "build")


def python_dir(work: Path) -> Path:
    return work / "python"


def commands(order: Order, work: Path, root: Path, keep: Keep) -> Iterator[process.Argv]:
    build = order.target.build
    if build and build.run:
        yield shell(build.run)
    elif build and build.cmake:
        yield from _cmake(order, build, root, keep)
    elif build and build.wheel:
        settings = [f"{name}={value}" for name, value in build.options.items()]
        yield [
            sys.executable,
            "-P",
            pep517.__file__,
            python_dir(work),
            root / build.wheel,
            *settings,
            "--",
            *build.requires,
        ]


def _cmake(order: Order, build: Build, root: Path, keep: Keep) -> Iterator[process.Argv]:
    folder = build_dir(root)
    rules = folder / "CMakeFiles/rules.ninja"
    is_inherited = keep is Keep.OBJECTS
    if is_inherited:
        # Ninja knows what each object was compiled from. It does not know what a configure check, a
        # custom command or a linker's -l read, so those run again.
        (folder / "CMakeCache.txt").unlink(missing_ok=True)
        if blind := _BLIND_RULE.findall(rules.read_text(errors="replace") if rules.exists() else ""):
            yield [tools.NINJA, "-C", folder, "-t", "clean", "-r", *blind]
    defines = {
        **({} if build.preset else {"CMAKE_BUILD_TYPE": "Release"}),
        "CMAKE_MAKE_PROGRAM": tools.NINJA,
        "CMAKE_BUILD_RPATH_USE_ORIGIN": "ON",  # so that a bundle runs wherever it is unpacked
        **order.toolchain.defines,
        **{
            f"FETCHCONTENT_SOURCE_DIR_{name.upper()}": str(material.tree.root)
            for name, material in order.used.items()
            if material.swapped and proof.is_downloaded(material)
        },
        **build.options,
        **order.cell.options,
    }
    preset = [f"--preset={build.preset}"] if build.preset else []
    where: list[str | Path] = ["-S", root / (build.cmake or "."), "-B", folder, "-G", "Ninja"]
    yield [
        tools.CMAKE,
        *where,
        *preset,
        "--no-warn-unused-cli",
        *(f"-D{name}={value}" for name, value in defines.items()),
    ]
    # Ninja settles what is stale before it starts, so it misses a header that a custom target then rewrites.
    for _ in range(2 if is_inherited else 1):
        yield [tools.CMAKE, "--build", folder]
