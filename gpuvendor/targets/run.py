"""`build: {run: COMMAND}`, and a target with no build."""

from collections.abc import Iterator

from gpuvendor.checks import endings
from gpuvendor.system import process
from gpuvendor.targets.own import Own
from gpuvendor.targets.scratch import Scratch


class Run(Own):
    def commands(self, scratch: Scratch) -> Iterator[process.Argv]:
        if self.target.build and self.target.build.run:
            yield process.shell(endings.script(self.target.build.run))
