"""What a trial observed. It is plain data, and holds no status: `judge` gives those."""

from typing import Literal, NamedTuple

from msgspec import Struct

from gpuvendor.verdict.graph import Form, Graph
from gpuvendor.verdict.model import Instructions, Sources

Outcome = Literal["passed", "failed", "unsupported", "skipped", "flaky"]


class Line(NamedTuple):
    file: str
    number: int  # 0 if it is not known


class Diagnostic(NamedTuple):
    """An error or a warning."""

    cause: str
    own: Line | None  # in the project's files, if anything leads from them to it
    other: Line | None  # where its tool puts it, if that is not in them


class Result(Struct, frozen=True):
    """How one case went in one run."""

    outcome: Outcome
    detail: str = ""
    log: str = ""
    output: str = ""  # all that it printed if it failed; else the lines that tell of a failure or a skip
    kind: str = ""  # of a failure: one of those below, refusal, wrong value, or as its runner says
    source: str = ""  # the file that defines the case, if its runner says
    owner: str = ""  # the pin that holds that file, if one does
    line: Line | None = None  # of the project's, at which it failed
    metrics: dict[str, float] = {}  # of a perf case that passed; each a `Metric`, or `rate COUNTER`
    mean: float = 0.0  # of the times whose median is judged, if its runner gives it
    seconds: float | None = None  # that a test took, if its runner says
    # The rest is the built-in suite's.
    engine: str = ""
    parameters: str = ""  # of the case, as `family/word-word/name=value,name=value`
    is_query: bool = False  # the library was only asked whether it supports the case
    smaller: str = ""  # a case that passes at the old pin and fails like this one at the new
    tried: dict[str, bool] = {}  # the parameters of the cases tried in search of it, and whether each passed


CRASH, HANG, SANITIZER = "crash", "hang", "sanitizer"
NOT_STARTED = "not started"  # its program is missing
CONFLICT = "conflict"  # of a build whose packages cannot be installed together
NO_MEMORY = "memory"  # of a case that the GPU had no room for

Results = dict[str, Result]
COMMAND = "(command)"  # the case that stands for how a command ended, where its own cases do not tell


class Stop(NamedTuple):
    """What may have kept a command from running all of its tests."""

    cause: Literal["line", "runner", "script", "ending"]
    by: str = ""  # the runner's words or option, the script's name, or how the command ended


class Tally(NamedTuple):
    """The summary of a runner that cannot be asked for a result file."""

    passed: int = 0
    skipped: int = 0


class Work(NamedTuple):
    launches: int
    seconds: float  # on the GPU, for all of them

    def add_to(self, by_shape: dict[str, "Work"], shape: str) -> None:
        before = by_shape.get(shape, Work(0, 0.0))
        by_shape[shape] = Work(before.launches + self.launches, before.seconds + self.seconds)


class Launched(Struct, frozen=True):
    """What one kernel did in one run."""

    work: dict[str, Work]  # by launch shape
    code: str = ""  # a digest of its machine code, if that was seen
    follows: tuple[str, ...] = ()  # the kernels that came just before it; an empty name starts a process


class Launches(Struct, frozen=True):
    """What all the processes of one run did on the GPU."""

    kernels: dict[str, Launched] = {}
    memory: int = 0  # the most bytes that one process held
    error: str = ""  # why one of them could not be recorded, if so


class Run(Struct, frozen=True):
    """One run of a gate, in fresh processes."""

    cases: Results
    wanted: tuple[str, ...] | None = None  # the cases that were asked for; None for all
    batch: int = 0  # the perf gate looks at its data only between batches
    unaffected: tuple[str, ...] = ()  # the suite's families that were proved the same at both pins, not run
    # The rest is about a project's own command.
    command: Result | None = None  # how it ended
    has_result_file: bool = False
    has_failed_case: bool = False  # in that file, whether or not --case chose it
    has_other_failure: bool = False  # of a case that --case left out
    stop: Stop | None = None
    inner: Results = {}  # the cases that its runners wrote down besides those of the result file
    tally: Tally = Tally()
    reports: tuple[str, ...] = ()  # the headline of each report of a sanitizer or of Valgrind
    alarms: str = ""  # the lines of its output that tell of a failure or a skip
    warnings: tuple[Diagnostic, ...] = ()  # Python's
    launches: Launches | None = None  # if it was recorded

    @property
    def is_whole(self) -> bool:
        """Whether it ran every case. A project's command does, whichever were asked for."""
        return self.wanted is None or self.command is not None


class Kernel(Struct, frozen=True):
    """One GPU kernel, compiled for one architecture."""

    name: str
    arch: str
    registers: int
    spill: int  # bytes of local memory or scratch for each thread
    shared: int
    code: str  # a digest of its machine code
    instructions: Instructions | None = None
    objects: tuple[
        str, ...
    ] = ()  # the object files that the build has left, and pins' archives, that hold it
    is_empty: bool = False  # its code only returns


class Recording(Struct, frozen=True):
    """The runs of a target's smoke tests in which launches were recorded. They decide no test."""

    runs: tuple[Run, ...] = ()
    archs: tuple[str, ...] = ()  # of the build's, those that the GPU can run, the one that it prefers first
    has_all_tests: bool = True  # else --case chose some
    is_timed: bool = False  # they are the perf gate
    has_lost_variable: bool = False  # a process loaded the driver, without what leads to the recorder
    obstacle: str = ""  # why nothing could be recorded, if so
    described: tuple[Kernel, ...] = ()  # the slower kernels, as the GPU loaded them


class Artifacts(Struct, frozen=True):
    """What is known of a build without running it."""

    seconds: float = 0.0
    size: int = 0
    kernels: tuple[Kernel, ...] = ()
    warnings: tuple[Diagnostic, ...] = ()  # the compilers'
    unread: str = ""  # why the kernels could not be read, if they could not
    unresolved: dict[str, str] = {}  # each symbol that nothing linked defines, and a library that needs it
    # The functions that it defines and the project's files name, and whether no pin's file names them too.
    defined: dict[str, bool] = {}
    is_linked: bool = True  # else its sources were compiled, and no more
    is_listed: bool = False  # its sources and flags were written by hand, and are not the project's build
    is_optimised: bool = True  # False if it is known that no source was compiled with -O
    sources: Sources | None = None  # if the quick check stood in for the build


class BuildResult(Struct, frozen=True):
    result: Result
    artifacts: Artifacts = Artifacts()
    graph: Graph = Graph()
    errors: tuple[Diagnostic, ...] = ()


class CheckResult(Struct, frozen=True):
    runs: tuple[Run, ...] = ()
    graph: Graph = Graph()
    ignored_files: tuple[str, ...] = ()  # that it looked for; only the working tree has them
    lfs_pointers: tuple[str, ...] = ()  # that it read in place of the files
    backends: tuple[str, ...] = ()  # whose driver it loaded


class UsedPin(Struct, frozen=True):
    label: str
    commit: str = ""
    swapped: bool = False  # by --with, for a developer's own files
    moved: bool = False
    is_named: bool = True  # in the target's `uses`; else the target can only reach it
    is_held_back: bool = False  # the target's environment keeps one other release on both sides
    changed: dict[str, Form] = {}  # the files that differ in the other trial, and what each is
    absent: tuple[str, ...] = ()  # those of them that this side does not have

    @property
    def is_on_trial(self) -> bool:
        return self.moved or self.swapped


class TargetResult(Struct, frozen=True):
    build: BuildResult
    pins: dict[str, UsedPin] = {}
    checks: dict[str, CheckResult] = {}  # by gate
    recording: Recording | None = None  # on a GPU, for a project's own smoke tests
    built_in: tuple[str, ...] = ()  # the folders of another machine, if it was built there
    edited: tuple[str, ...] = ()  # the project's files that differ in the other trial
    is_unproved: bool = False  # these files were never committed together with these pins and commands
    stack: dict[str, str] = {}  # the version of each compiler, and of each package that no pin names
    driver_gap: str = ""  # how its image is too new for the driver of the GPU

    @property
    def graphs(self) -> dict[str, Graph]:
        """By gate."""
        return {"build": self.build.graph} | {gate: check.graph for gate, check in self.checks.items()}


class TrialResult(Struct, frozen=True):
    """One set of pins and one revision of the project, built and checked in one cell."""

    targets: dict[str, TargetResult] = {}
    obstacle: str = ""  # why this machine could not build the cell, or could not check it
    toolchain: dict[str, str] = {}
    gpu: str = ""
    driver: str = ""
    notes: tuple[str, ...] = ()
