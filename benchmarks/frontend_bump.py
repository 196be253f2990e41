"""A bump of this repository's cuDNN frontend, beside building both of its sides by hand."""

import shlex
import sys
import time
from pathlib import Path

import timing
from timing import Cost, run

from gpuvendor import toolchains
from gpuvendor.config import project as projects
from gpuvendor.system import cache, process, tools
from gpuvendor.targets import suite
from gpuvendor.trials import trial
from gpuvendor.worktree import materials

ROOT = Path(__file__).resolve().parents[1]
NAME, NEW, CELL, TARGET = "cudnn-frontend", "1.16.0", "cuda-gcc", "kernels"


def by_hand(version: str | None, folder: Path) -> Cost:
    """Configure and build in an empty folder, with the same headers, compilers, flags and cores."""
    project = projects.load(ROOT)
    cell, target = project.settings.cells[CELL], project.settings.targets[TARGET]
    toolchain = toolchains.find(cell)
    defines = toolchain.defines | {
        "CMAKE_BUILD_TYPE": "Release",
        "CMAKE_MAKE_PROGRAM": tools.NINJA,
        "Python_EXECUTABLE": sys.executable,
        "GV_CXX_FLAGS": shlex.join(cell.flags),
    }
    for dependency in project.select(target.uses):
        if dependency.name == NAME and version:
            dependency = dependency.changed(pin=trial.resolve(project, dependency, version))
        defines |= suite.supplies(cell, target, materials.prepare(project, dependency))
    configure = [tools.CMAKE, "-S", str(suite.SOURCE), "-B", ".", "-G", "Ninja"]
    configure += [f"-D{name}={value}" for name, value in defines.items()]
    build = [tools.CMAKE, "--build", ".", "--parallel", str(process.cores())]
    folder.mkdir()
    return run(
        *process.shell(f"{shlex.join(configure)} && {shlex.join(build)}"), cwd=folder, env=toolchain.env
    )


def objects(folder: Path, since: float) -> int:
    return sum(path.stat().st_mtime >= since for path in folder.glob("**/_native.dir/**/*.o"))


def measure(tool: Path, scratch: Path) -> None:
    # The date is an input of a build, so a cache that holds the wheels holds no build for this run.
    env = {"SOURCE_DATE_EPOCH": str(int(time.time()))}
    old, new = by_hand(None, scratch / "old"), by_hand(NEW, scratch / "new")
    both = Cost(old.seconds + new.seconds, old.cpu + new.cpu, max(old.mib, new.mib))
    rows = [
        (
            "two clean CMake builds",
            f"{both.seconds:.1f}",
            f"{both.cpu:.1f}",
            str(objects(scratch, 0)),
            "1.00",
            "",
        )
    ]
    bump = ("bump", NAME, "--to", NEW, "--dry-run", "--require", "build")
    commands = {"`build`, cold": ("build",), "`bump`, old side cached": bump, "the same again": bump}
    for number, (name, args) in enumerate(commands.items()):
        started = time.time()
        cost = run(tool, *args, "--cell", CELL, cwd=ROOT, env=env)
        ratio, compiled = cost.seconds / both.seconds, objects(cache.root() / "slots", started)
        goal = ("", timing.goal(ratio, 0.4), f"objects {timing.goal(compiled, 0)}")[number]
        rows.append((name, f"{cost.seconds:.1f}", f"{cost.cpu:.1f}", str(compiled), f"{ratio:.2f}", goal))
    timing.table(
        "Bump", ("command", "seconds", "CPU seconds", "objects", "time over the first", "goal"), rows
    )
    process.finish(interrupted=False)
    cache.release()
