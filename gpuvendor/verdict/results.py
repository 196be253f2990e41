"""What a trial's checks give: one result a case."""

from typing import Literal

from msgspec import Struct

Outcome = Literal["passed", "failed", "unsupported", "skipped", "flaky"]


class Result(Struct, frozen=True):
    """A crash and a hang are failures; the detail says which."""

    outcome: Outcome
    detail: str = ""
    log: str = ""


Results = dict[str, Result]
COMMAND = "(command)"  # the case that stands for how a command ended, where its own cases do not tell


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
