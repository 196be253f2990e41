"""`build: {wheel: DIR}`: any PEP 517 project, installed in a virtual environment that its checks run in."""

import csv
import sys
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from gpuvendor.environments.run import RunEnvironment
from gpuvendor.system import process
from gpuvendor.targets import pep517
from gpuvendor.targets.own import Own
from gpuvendor.targets.scratch import Scratch


class Wheel(Own):
    machine = ("python",)

    def commands(self, scratch: Scratch) -> Iterator[process.Argv]:
        build = self.target.build
        assert build and build.wheel
        settings = [f"{name}={value}" for name, value in build.options.items()]
        script = [sys.executable, "-P", pep517.__file__]
        yield [
            *script,
            scratch.slot.work / "python",
            scratch.root / build.wheel,
            *settings,
            "--",
            *build.requires,
        ]

    def environment(self, scratch: Scratch, plain: RunEnvironment) -> RunEnvironment:
        home = scratch.slot.work / "python"
        return replace(plain, env=plain.env | {"VIRTUAL_ENV": str(home)}, paths={"PATH": (f"{home}/bin",)})

    def installed(self, scratch: Scratch) -> list[Path]:
        return [
            marker.parent.parent / row[0]
            for marker in scratch.slot.work.glob("python/lib/*/site-packages/*.dist-info/direct_url.json")
            for row in csv.reader(marker.with_name("RECORD").read_text().splitlines())
        ]
