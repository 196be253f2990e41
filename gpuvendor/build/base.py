"""What a builder is given, and what it gives back."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from gpuvendor.checks import diagnostics, machine_code
from gpuvendor.checks.formats import Unreadable
from gpuvendor.checks.side import Side
from gpuvendor.config.settings import Cell, Target
from gpuvendor.errors import EnvironmentFault
from gpuvendor.system import cache, process
from gpuvendor.toolchains import Toolchain, cuda
from gpuvendor.verdict.results import Artifacts, Result
from gpuvendor.worktree.materials import Material


class Order(NamedTuple):
    """One target, in one cell, at one set of pins."""

    title: str
    cell_name: str
    cell: Cell
    toolchain: Toolchain
    target_name: str
    target: Target
    used: Mapping[str, Material]


class Doubt(NamedTuple):
    """Signs that a build did not use a dependency as it was staged."""

    name: str  # empty if it is about what the checks would run, whichever the dependency
    cause: str
    files: tuple[str, ...] = ()  # if given, it counts only when the pins differ in one of these
    unused: bool = False  # no trace of it was found, which counts only if it is the one on trial


class Built(NamedTuple):
    result: Result
    side: Side | None = None
    artifacts: Artifacts = Artifacts()
    doubts: tuple[Doubt, ...] = ()
    cached: bool = False
    wheel: Path | None = None
    unread: tuple[str, ...] = ()  # the dependencies of which it is known to have read no file


def failure(order: Order, run: process.Finished) -> Built:
    log = cache.keep_log(run.out)
    killed = "the build was killed, as when memory runs out" if run.code == -9 and not run.timed_out else None
    if fault := diagnostics.environment_fault(run.out) or killed:
        raise EnvironmentFault(
            f"{order.title}: {fault}", f"Mend the machine, then run it again. The log is {log}."
        )
    detail = run.ending if run.timed_out else diagnostics.first_error(run.out) or run.ending
    return Built(Result("failed", detail, log))


def work_seconds(build_dir: Path) -> float:
    """What all of a Ninja build's steps took when they last ran, so an incremental build counts in full."""
    log = build_dir / ".ninja_log"
    rows = (line.split("\t") for line in log.read_text(errors="replace").splitlines()) if log.exists() else ()
    latest = {row[3]: (row[0], row[1], row[4]) for row in rows if len(row) == 5}
    return sum(int(end) - int(start) for start, end, _ in set(latest.values())) / 1000


def examine(
    order: Order, run: process.Finished, outputs: Sequence[Path], roots: Mapping[str, Path]
) -> Artifacts:
    binaries = [path for path in outputs if machine_code.is_binary(path)]
    size = sum(path.stat().st_size for path in [path for path in binaries if path.suffix != ".o"] or binaries)
    known = Artifacts(run.seconds, size, warnings=diagnostics.vendored_warnings(run.out, roots))
    reader = cuda.cuobjdump(order.toolchain) if order.cell.backend == "cuda" and binaries else None
    try:
        return replace(known, kernels=machine_code.read_kernels(binaries, order.cell.backend, reader))
    except Unreadable as error:
        return replace(known, unread=str(error))
