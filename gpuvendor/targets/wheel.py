"""`build: {wheel: DIR}`: any PEP 517 project, installed in a virtual environment that its checks run in."""

import csv
import json
import sys
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from gpuvendor.environments.run import RunEnvironment
from gpuvendor.provenance import downloads
from gpuvendor.system import process
from gpuvendor.targets import pep517, user_python
from gpuvendor.targets.own import Own
from gpuvendor.targets.scratch import Scratch


class Wheel(Own):
    machine = ("python",)

    def commands(self, scratch: Scratch) -> Iterator[process.Argv]:
        build = self.target.build
        assert build and build.wheel
        source = str(scratch.root / build.wheel)
        request = pep517.Request(
            str(scratch.slot.work / "python"), source, build.options, list(build.requires)
        )
        if not build.isolation:
            python, used = user_python.find(), scratch.request.used.values()
            # An editable install of the project leads to the working tree, which has the current pin's build.
            packages = tuple(
                folder
                for folder in python.path
                if folder.endswith("-packages")
                or not Path(folder).resolve().is_relative_to(scratch.layout.original)
            )
            pins = tuple(
                f"{each.dependency.manifest.source.pypi}=={each.dependency.pin.version}"
                for each in used
                if each.dependency.manifest.source.pypi and downloads.is_downloaded(each)
            )
            request = request._replace(
                python=python.executable, packages=packages, scripts=tuple(python.scripts), pins=pins
            )
        yield [sys.executable, "-P", pep517.__file__, json.dumps(request)]

    def environment(self, scratch: Scratch, plain: RunEnvironment) -> RunEnvironment:
        home = scratch.slot.work / "python"
        return replace(plain, env=plain.env | {"VIRTUAL_ENV": str(home)}, paths={"PATH": (f"{home}/bin",)})

    def installed(self, scratch: Scratch) -> list[Path]:
        return [
            marker.parent.parent / row[0]
            for marker in scratch.slot.work.glob("python/lib/*/site-packages/*.dist-info/direct_url.json")
            for row in csv.reader(marker.with_name("RECORD").read_text().splitlines())
        ]
