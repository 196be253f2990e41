"""`build: {run: COMMAND}`, and a target with no build."""

from collections.abc import Iterator

from gpuvendor.checks import endings
from gpuvendor.environments.run import RunEnvironment
from gpuvendor.provenance import installs
from gpuvendor.system import process
from gpuvendor.targets import venvs
from gpuvendor.targets.own import Own
from gpuvendor.targets.scratch import Scratch
from gpuvendor.targets.slots import Record


class Run(Own):
    def commands(self, scratch: Scratch) -> Iterator[process.Argv]:
        if self.target.build and self.target.build.run:
            if scratch.request.place.python:
                yield venvs.command(scratch, venvs.request(scratch, isolation=True))
            yield process.shell(endings.script(self.target.build.run))

    def environment(self, scratch: Scratch, plain: RunEnvironment) -> RunEnvironment:
        return venvs.entered(scratch, plain) if self.target.build and plain.place.python else plain

    def examine(self, scratch: Scratch, record: Record) -> None:
        if self.target.build and any(name.endswith(("setup.py", "pyproject.toml")) for name in scratch.index):
            record.issues += tuple(installs.shared(scratch.slot.work))
