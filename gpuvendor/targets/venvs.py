"""A build's own virtual environment. It sees the pins' packages, and what it installs stays in the trial."""

import importlib.util
import json
import sys
from pathlib import Path

from msgspec.structs import replace

from gpuvendor.environments.run import RunEnvironment
from gpuvendor.system import process
from gpuvendor.targets import pep517, user_python
from gpuvendor.targets.scratch import Scratch


def _home(scratch: Scratch) -> Path:
    return scratch.slot.work / "python"


def request(scratch: Scratch, *, isolation: bool) -> pep517.Request:
    """For the environment alone, with nothing to build."""
    place, pip = scratch.request.place, importlib.util.find_spec("pip")
    assert pip and pip.origin
    pythons = user_python.visible(place, isolation)
    own = pythons[:1] if place.python or place.container else []
    # An editable install of the project leads to the working tree, which has the current pin's build.
    packages = tuple(
        folder
        for python in pythons
        for folder in python.path
        if folder.endswith("-packages") or not Path(folder).resolve().is_relative_to(scratch.layout.original)
    )
    return pep517.Request(
        str(_home(scratch)),
        pythons[0].executable if pythons else sys.executable,
        str(Path(pip.origin).parent),
        packages,
        tuple(folder for python in own for folder in python.path if folder.endswith("-packages")),
        tuple(folder for python in pythons for folder in python.scripts),
        isolation,
    )


def command(scratch: Scratch, wanted: pep517.Request) -> process.Argv:
    python = wanted.python if scratch.request.place.container else sys.executable
    return [python, "-I", pep517.__file__, json.dumps(wanted)]


def entered(scratch: Scratch, plain: RunEnvironment) -> RunEnvironment:
    home = _home(scratch)
    return replace(plain, env=plain.env | {"VIRTUAL_ENV": str(home)}, paths={"PATH": (f"{home}/bin",)})
