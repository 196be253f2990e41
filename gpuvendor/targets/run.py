"""`build: {run: COMMAND}`, and a target with no build."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import ExitStack

from msgspec.structs import replace

from gpuvendor.checks import endings
from gpuvendor.config.settings import Build
from gpuvendor.environments import own_packages
from gpuvendor.system import process
from gpuvendor.targets.base import Builder, BuildRequest
from gpuvendor.targets.own import Own
from gpuvendor.targets.scratch import Scratch


def _installing_project(request: BuildRequest) -> BuildRequest:
    """With no build, a trial installs the project's own packages, as the tool of its environment would."""
    if request.target.build or not (folders := own_packages.of(request.place)):
        return request
    command = shlex.join(["pip", "install", "--no-deps", *(f"--editable=./{folder}" for folder in folders)])
    return request._replace(target=replace(request.target, build=Build(run=command)))


class Run(Own):
    def stage(self, stack: ExitStack, requests: Sequence[BuildRequest]) -> list[Builder]:
        return super().stage(stack, list(map(_installing_project, requests)))

    def commands(self, scratch: Scratch) -> Iterator[process.Argv]:
        build = scratch.request.target.build
        if build and build.run:
            yield process.shell(endings.script(build.run))
