"""What a kind of target is given, and what it gives back."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from gpuvendor import toolchains
from gpuvendor.analysis import diagnostics, machine_code, symbols
from gpuvendor.checks.repeats import Repeats
from gpuvendor.checks.sampling import Runner, Selection
from gpuvendor.config.settings import Cell, Target
from gpuvendor.environments.run import RunEnvironment
from gpuvendor.errors import EnvironmentFault, Unreadable
from gpuvendor.provenance import downloads
from gpuvendor.provenance.history import History
from gpuvendor.system import cache, console, process, trees
from gpuvendor.system.places import Place
from gpuvendor.toolchains import Gpu, Toolchain
from gpuvendor.verdict.results import Artifacts, Result
from gpuvendor.worktree.materials import Material


class Layout(Protocol):
    """The files of a scratch copy, by their paths from the top of the repository."""

    original: Path
    prefix: str
    index: trees.Index
    materials: list[Material]

    def write(self, top: Path, present: trees.Index) -> None: ...
    def make_repository(self, top: Path) -> None: ...


class BuildRequest(NamedTuple):
    """One target, in one cell, at one set of pins."""

    title: str
    cell_name: str
    cell: Cell
    toolchain: Toolchain
    target_name: str
    target: Target
    used: Mapping[str, Material]
    layout: Callable[[], Layout]
    packages: Mapping[str, str] = {}  # the versions of what its environments hold besides the pins
    reached: Mapping[str, Material] = {}  # the pins that it can read, though its `uses` does not name them

    @property
    def pins(self) -> dict[str, Material]:
        return {**self.used, **self.reached}

    @property
    def place(self) -> Place:
        return self.toolchain.place


class Build(NamedTuple):
    request: BuildRequest
    result: Result
    environment: RunEnvironment  # for the checks, if it succeeded
    artifacts: Artifacts = Artifacts()
    history: History = History()
    cached: bool = False
    wheel: Path | None = None

    @property
    def has_succeeded(self) -> bool:
        return self.result.outcome == "passed"


Builder = Callable[[int], Build]  # given how many compilers it may run at once


class Kind(Protocol):
    """All that the rest of the tool knows of a kind of target. Kinds inherit the defaults."""

    target: Target
    machine: tuple[str, ...] = ()  # what a machine that runs it from a bundle must have alike
    makes_wheel: bool = False
    has_copy: bool = False  # it is built in a copy of the project, where it can reach every dependency

    def __init__(self, target: Target) -> None:
        self.target = target

    def stage(self, stack: ExitStack, requests: Sequence[BuildRequest]) -> list[Builder]:
        """One builder for each trial. What they build stays as it is until the stack is closed."""

    def compile(self, requests: Sequence[BuildRequest], jobs: int) -> list[Build] | None:
        """Compile what the move can affect, and link nothing. None if only a full build can tell."""
        return None

    def find_break(self, requests: Sequence[BuildRequest], jobs: int) -> list[Build] | None:
        """Builds that show the new pin to fail, if a short search finds that it does."""
        return None

    def runner(
        self,
        sides: Sequence[RunEnvironment],
        selection: Selection,
        step: console.Step,
        gpus: Sequence[Gpu],
        repeats: Sequence[Repeats],
    ) -> Runner: ...

    def can_use(self, cell: Cell, material: Material) -> bool:
        return True

    def can_reach(self, material: Material) -> bool:
        """Whether its build or its checks could read a dependency that its `uses` does not name."""
        return self.has_copy and (
            bool(material.dependency.manifest.path) or downloads.is_downloaded(material)
        )

    def is_spent(self, name: str) -> bool:
        """Whether only a later build would read this output, so that a bundle can leave it out."""
        return False


def failure(request: BuildRequest, run: process.Finished) -> Result:
    log = cache.keep_log(run.out)
    killed = (
        "the build was killed, as when memory runs out" if run.code == -9 and not run.was_stopped else None
    )
    if fault := diagnostics.environment_fault(run.out) or killed:
        remedy = f"That is no fault of the pin. Fix it, then run this again. The log is {log}."
        raise EnvironmentFault(f"{request.title}: {fault}", remedy)
    detail = run.ending if run.was_stopped else diagnostics.first_error(run.out) or run.ending
    return Result("failed", detail, log, run.out)


def work_seconds(build_dir: Path) -> float:
    """What all of a Ninja build's steps took when they last ran, so an incremental build counts in full."""
    log = build_dir / ".ninja_log"
    rows = (line.split("\t") for line in log.read_text(errors="replace").splitlines()) if log.exists() else ()
    latest = {row[3]: (row[0], row[1], row[4]) for row in rows if len(row) == 5}
    return sum(int(end) - int(start) for start, end, _ in set(latest.values())) / 1000


def examine(
    request: BuildRequest,
    run: process.Finished,
    outputs: Sequence[Path],
    label: Callable[[str], str] = str,
    link_inputs: Sequence[Path] = (),
) -> Artifacts:
    """`label` gives a path as the build's graph has it."""
    binaries = [path for path in outputs if machine_code.is_binary(path)]
    size = sum(path.stat().st_size for path in [path for path in binaries if path.suffix != ".o"] or binaries)
    known = Artifacts(run.seconds, size, unresolved=symbols.unresolved(binaries))
    if not binaries:
        return known
    tools = toolchains.BACKENDS[request.cell.backend].binary_tools(request.toolchain.root)
    try:
        kernels = machine_code.read_kernels(binaries, request.cell.backend, tools, label, link_inputs)
    except Unreadable as error:
        return replace(known, unread=str(error))
    return replace(known, kernels=kernels)
