"""What the kinds of target share that are a project's own: a scratch copy, and commands for checks."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from gpuvendor.checks.commands import Commands
from gpuvendor.checks.sampling import Runner, Selection
from gpuvendor.environments.run import RunEnvironment
from gpuvendor.system import console, files, process
from gpuvendor.targets import reuse, slots
from gpuvendor.targets.base import Builder, BuildRequest, Kind
from gpuvendor.targets.scratch import Scratch, build_key
from gpuvendor.toolchains import Gpu


class Own(Kind):
    has_copy = True
    is_ninja = False  # Ninja tracks every header, and CMake can configure again and keep the objects
    may_download = True  # else it is given every pin, even one that the project's own build would download

    def stage(self, stack: ExitStack, requests: Sequence[BuildRequest]) -> list[Builder]:
        first, layouts = requests[0], [request.layout() for request in requests]
        keys = list(map(build_key, requests, layouts))
        group = files.key(layouts[0].original / layouts[0].prefix, first.cell_name, first.target_name)
        taken = slots.take(stack, group, keys, portable=reuse.is_portable(first, self.is_ninja))
        return [Scratch(self, *each).build for each in zip(requests, layouts, keys, taken, strict=True)]

    def runner(
        self, sides: Sequence[RunEnvironment], selection: Selection, step: console.Step, gpus: Sequence[Gpu]
    ) -> Runner:
        return Commands(self.target, sides, selection.only, step)

    def commands(self, scratch: Scratch) -> Iterator[process.Argv]:
        """What builds it, in order."""
        raise NotImplementedError

    def environment(self, scratch: Scratch, plain: RunEnvironment) -> RunEnvironment:
        return plain

    def examine(self, scratch: Scratch, record: slots.Record) -> None:
        """Add what only this kind can tell to the record of a build that has succeeded."""

    def installed(self, scratch: Scratch) -> list[Path]:
        """The build's products, if they are not left in the scratch copy."""
        return []
