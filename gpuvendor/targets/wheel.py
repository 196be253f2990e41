"""`build: {wheel: DIR}`: any PEP 517 project, installed in a virtual environment that its checks run in."""

import csv
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from gpuvendor.environments.run import RunEnvironment
from gpuvendor.provenance import downloads
from gpuvendor.system import process
from gpuvendor.targets import user_python, venvs
from gpuvendor.targets.base import Builder, BuildRequest
from gpuvendor.targets.own import Own
from gpuvendor.targets.scratch import Scratch


class Wheel(Own):
    machine = ("python",)

    def stage(self, stack: ExitStack, requests: Sequence[BuildRequest]) -> list[Builder]:
        for request in (request for request in requests if request.place.container):
            user_python.find(request.place)  # an image with none is a gate that cannot run
        return super().stage(stack, requests)

    def commands(self, scratch: Scratch) -> Iterator[process.Argv]:
        build = self.target.build
        assert build and build.wheel
        pins = tuple(
            f"{each.dependency.manifest.source.pypi}=={each.dependency.pin.version}"
            for each in scratch.request.used.values()
            if each.dependency.manifest.source.pypi and downloads.is_downloaded(each)
        )
        request = venvs.request(scratch, isolation=build.isolation)._replace(
            source=str(scratch.root / build.wheel), settings=build.options, requires=build.requires
        )
        yield venvs.command(scratch, request._replace(pins=pins) if request.packages else request)

    def environment(self, scratch: Scratch, plain: RunEnvironment) -> RunEnvironment:
        return venvs.entered(scratch, plain)

    def installed(self, scratch: Scratch) -> list[Path]:
        return [
            marker.parent.parent / row[0]
            for marker in scratch.slot.work.glob("python/lib/*/site-packages/*.dist-info/direct_url.json")
            for row in csv.reader(marker.with_name("RECORD").read_text().splitlines())
        ]
