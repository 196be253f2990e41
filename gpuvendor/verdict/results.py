"""What a trial observed. It is plain data, and holds no status: `judge` gives those."""

from typing import Literal, NamedTuple

from msgspec import Struct

Outcome = Literal["passed", "failed", "unsupported", "skipped", "flaky"]


class Result(Struct, frozen=True):
    """How one case went in one run."""

    outcome: Outcome
    detail: str = ""
    log: str = ""
    output: str = ""  # all that it printed, if it failed
    kind: str = ""  # of a failure: crash, hang, sanitizer, refusal, wrong value, or as its runner says
    metrics: dict[str, float] = {}  # of a perf case that passed; each a `Metric`, or `rate COUNTER`
    mean: float = 0.0  # of the times whose median is judged, if its runner gives it
    # The rest is the built-in suite's.
    engine: str = ""
    parameters: str = ""  # of the case, as `family/word-word/name=value,name=value`
    is_query: bool = False  # the library was only asked whether it supports the case
    smaller: str = ""  # a case that passes at the old pin and fails like this one at the new
    tried: dict[str, bool] = {}  # the parameters of the cases tried in search of it, and whether each passed


Results = dict[str, Result]
COMMAND = "(command)"  # the case that stands for how a command ended, where its own cases do not tell


class Run(Struct, frozen=True):
    """One run of a gate, in fresh processes."""

    cases: Results
    wanted: tuple[str, ...] | None = None  # the cases that were asked for; None for all
    batch: int = 0  # the perf gate looks at its data only between batches
    stopped: str = ""  # why it may have left cases unrun, if it may
    exits: tuple[str, ...] = ()  # how each of its programs ended that ended badly
    signs: dict[str, int] = {}  # how often it showed each sign of trouble that none of its cases accounts for
    unreported: tuple[str, ...] = ()  # those of the signs that are bad endings
    passed: int = 0  # the tests that its output counts as passed, where it has no cases of its own


class Kernel(Struct, frozen=True):
    """One GPU kernel, compiled for one architecture."""

    name: str
    arch: str
    registers: int
    spill: int  # bytes of local memory or scratch for each thread
    shared: int
    code: str  # a digest of its machine code


class Artifacts(Struct, frozen=True):
    """What is known of a build without running it."""

    seconds: float = 0.0
    size: int = 0
    kernels: tuple[Kernel, ...] = ()
    warnings: tuple[str, ...] = ()  # the compiler's, from vendored headers
    unread: str = ""  # why the kernels could not be read, if they could not
    unresolved: dict[str, str] = {}  # each symbol that nothing linked defines, and a library that needs it
    includers: dict[str, tuple[str, ...]] = {}  # of a `compile` target: every source that includes each pin


class ProvenanceIssue(NamedTuple):
    """A sign that a dependency was not used as it was staged."""

    name: str  # empty if it is about what the checks would run, whichever the dependency
    cause: str
    files: tuple[str, ...] = ()  # if given, it counts only when the pins differ in one of these


class PinUse(NamedTuple):
    read: tuple[str, ...] = ()  # the pin's files that were read or loaded, themselves or as copies
    others: tuple[str, ...] = ()  # other versions of them that were, such as a toolkit's
    altered: tuple[str, ...] = ()  # those that did not have the pin's content when they were read


class Traced(Struct, frozen=True, kw_only=True):
    """What a build or a check was seen to read."""

    uses: dict[str, PinUse] = {}  # by dependency
    read: tuple[str, ...] = ()  # of the scratch copy's files, from the top of the repository
    blind: str = ""  # why it could not be seen, if it could not
    settings: tuple[
        str, ...
    ] = ()  # of the cell's `cxx`, `cuda` and each flag, those that a compiler was run with


class BuildResult(Traced, frozen=True):
    result: Result
    artifacts: Artifacts = Artifacts()
    issues: tuple[ProvenanceIssue, ...] = ()
    failed: tuple[str, ...] = ()  # the steps that failed, if the build ended well all the same


class CheckResult(Traced, frozen=True):
    runs: tuple[Run, ...] = ()
    issues: tuple[str, ...] = ()  # what ran in place of the trial's own files
    lacking: tuple[str, ...] = ()  # files of the working tree that it wanted, and the trial did not have
    warnings: tuple[str, ...] = ()  # what lessens its worth as evidence, and may be no fault


class UsedPin(Struct, frozen=True):
    label: str
    swapped: bool = False  # by --with, for a developer's own files
    moved: bool = False
    changed: tuple[str, ...] = ()  # the files that differ in the other trial

    @property
    def shown(self) -> str:
        return "as --with gives it" if self.swapped else self.label


class TargetResult(Struct, frozen=True):
    build: BuildResult
    pins: dict[str, UsedPin] = {}
    checks: dict[str, CheckResult] = {}  # by gate
    built_in: tuple[str, ...] = ()  # the folders of another machine, if it was built there
    edited: tuple[str, ...] = ()  # the last names of the project's files that differ in the other trial
    stack: dict[str, str] = {}  # the version of each compiler, and of each package that no pin names

    @property
    def traced(self) -> list[Traced]:
        return [self.build, *self.checks.values()]


class TrialResult(Struct, frozen=True):
    """One set of pins and one revision of the project, built and checked in one cell."""

    targets: dict[str, TargetResult] = {}
    obstacle: str = ""  # why this machine could not build the cell, or could not check it
    toolchain: dict[str, str] = {}
    gpu: str = ""
    driver: str = ""
    notes: tuple[str, ...] = ()
