"""What the kinds of target share that are a project's own: a scratch copy, and commands for checks."""

from collections.abc import Sequence
from contextlib import ExitStack

from gpuvendor.checks.commands import Commands
from gpuvendor.checks.repeats import Repeats
from gpuvendor.checks.sampling import Runner, Selection
from gpuvendor.environments.run import RunEnvironment
from gpuvendor.system import console, files
from gpuvendor.targets import reuse, slots
from gpuvendor.targets.base import Build, Builder, BuildRequest, Kind
from gpuvendor.targets.quick import check
from gpuvendor.targets.scratch import Recipe, Scratch, build_key
from gpuvendor.toolchains import Gpu


class Own(Kind, Recipe):
    has_copy = True

    def stage(self, stack: ExitStack, requests: Sequence[BuildRequest]) -> list[Builder]:
        first, layouts = requests[0], [request.layout() for request in requests]
        keys = list(map(build_key, requests, layouts))
        group = files.key(layouts[0].original / layouts[0].prefix, first.cell_name, first.target_name)
        taken = slots.take(stack, group, keys, portable=reuse.is_portable(first, self.is_ninja))
        sides = zip(requests, layouts, keys, taken, strict=True)
        return [Scratch(self, request, layout, key, slot).build for request, layout, key, slot in sides]

    def compile(self, requests: Sequence[BuildRequest], jobs: int) -> list[Build] | None:
        return check.whole(self, requests, jobs) if self.target.build else None

    def find_break(self, requests: Sequence[BuildRequest], jobs: int) -> list[Build] | None:
        return check.head_start(self, requests, jobs) if self.target.build else None

    def runner(
        self,
        sides: Sequence[RunEnvironment],
        selection: Selection,
        step: console.Step,
        gpus: Sequence[Gpu],
        repeats: Sequence[Repeats],
    ) -> Runner:
        return Commands(self.target, sides, selection.only, step, repeats)
