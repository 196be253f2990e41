"""The kinds of target: how each is built, and how its checks are run."""

from gpuvendor.config.settings import Target
from gpuvendor.targets import cmake, commands, compile, run, suite, wheel
from gpuvendor.targets.base import Kind

KINDS: dict[str, type[Kind]] = {
    "suite": suite.Suite,
    "cmake": cmake.CMake,
    "wheel": wheel.Wheel,
    "compile": compile.Compile,
    "commands": commands.Commands,
    "run": run.Run,
}


def of(target: Target) -> Kind:
    return KINDS[target.kind](target)
