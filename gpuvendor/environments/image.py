"""The image that one side's build and checks run in."""

import importlib.util
import json
import os
import re
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

import gpuvendor
from gpuvendor.environments import base, engines, portable
from gpuvendor.environments.base import Installed, Request
from gpuvendor.errors import BadInput, EnvironmentFault, Missing
from gpuvendor.sources import registry, wheels
from gpuvendor.sources.image import ImageUpstream
from gpuvendor.system import cache, console, files, network, process, tools, trees
from gpuvendor.system.places import Container, Place

_BUILD_PACKAGES = ("pip", "build", "packaging", "pyproject_hooks")
_PROBE = """
import json, os, sys
started = os.fsdecode(open("/proc/self/environ", "rb").read()).split("\\0")
taken = [path for path in sys.argv[1:] if os.path.isfile(path) or os.path.isdir(path) and os.listdir(path)]
print(json.dumps([dict(each.split("=", 1) for each in started if "=" in each), taken]))
"""
_OF_THE_ENGINE = re.compile(
    r"(APPTAINER|SINGULARITY)_\w+|HOME|HOSTNAME|(OLD)?PWD|PS1|PROMPT_COMMAND|SHLVL|TERM|_"
)


def _pulled(engine: engines.Engine, image: str) -> Path:
    def pull(root: Path) -> None:
        network.require(image)
        if (done := engine.pull(image, root)).code:
            said = console.one_line(done.err.strip().rpartition("\n")[2] or done.ending)
            raise EnvironmentFault(f"{Path(engine.program).name} cannot pull {image}: {said}", network.REMEDY)
        root.mkdir(exist_ok=True)

    name = files.key(type(engine).__name__, image)
    if base.root_of(name).exists() and not engine.has(image):
        cache.discard(base.root_of(name).parent)
    return base.obtain(name, image.partition("@")[0], pull)


def _tools(needs_python: bool) -> list[str]:
    """What gpuvendor brings to a build. Its Python would stand in for one that the image has lost."""
    specs = filter(None, map(importlib.util.find_spec, _BUILD_PACKAGES))
    found = [folder for spec in specs for folder in spec.submodule_search_locations or ()]
    found += [str(Path(gpuvendor.__file__).parent), str(tools.CMAKE_ROOT), tools.NINJA]
    found += [sys.prefix, sys.base_prefix, os.path.realpath(sys.base_prefix)] * needs_python
    return found + re.findall(r"(?:^|\s|file://)(/\S+)", " ".join(wheels.variables().values()))


def _outermost(paths: Sequence[str]) -> list[str]:
    present = sorted({path for path in paths if Path(path).exists()})
    return [path for path in present if not any(path.startswith(f"{other}/") for other in present)]


def enter(image: str, backend: str, needs_python: bool, folders: Sequence[str] = ()) -> Place:
    """Raises Missing. `folders` are to be seen inside too, unless the image has files of its own there."""
    engine, python = engines.find(), portable.python()
    root, offered = _pulled(engine, image), [*_tools(needs_python), *folders]
    always = _outermost([str(cache.root()), "/tmp", "/var/tmp", tempfile.gettempdir()])
    note = cache.note("image", root, always, offered)
    if not (known := cache.load(note, tuple[dict[str, str], list[str]])):
        outside = [path for path in offered if not path.startswith(tuple(f"{each}/" for each in always))]
        argv = [*engine.launcher(image, root, always, "host"), *python, "-IS", "-c", _PROBE, *outside]
        if (answer := process.capture(argv, timeout=300)).code:
            cause = f"{Path(engine.program).name} cannot run {image}: {console.one_line(answer.err)}"
            raise EnvironmentFault(cause, "Check that it can run containers here.")
        cache.store(note, known := json.loads(answer.out.strip().rpartition("\n")[2]))
    shared = _outermost([*always, *(path for path in offered if path not in known[1])])
    variables = {name: value for name, value in known[0].items() if not _OF_THE_ENGINE.fullmatch(name)}
    plain, with_gpus = (tuple(engine.launcher(image, root, shared, each)) for each in ("host", backend))
    container = Container(image, str(root), plain, with_gpus, python, (*shared, "/dev"), variables)
    place = Place(files.key(image, shared), container=container, needs_tools_python=needs_python)
    if needs_python and (answer := place.capture([sys.executable, "-Ic", "import ctypes, numpy, zlib"])).code:
        said = console.one_line(answer.err.strip().rpartition("\n")[2])
        raise Missing(
            f"the suite and PyPI pins need gpuvendor's Python, which does not run in {image}: {said}",
            "Install gpuvendor on a Python that has its own libraries, as uv's and conda's do.",
        )
    return place


def install(request: Request, below: Installed, like: Installed) -> Installed:
    pin, *more = request.of("image")
    if more:
        raise BadInput(
            f"gpuvendor.yaml: one target uses both {pin.name} and {more[0].name}, which are images",
            "Give each a target of its own.",
        )
    digest = ImageUpstream(request.project, pin).digest(pin.pin)
    image = f"{registry.Name.of(pin.manifest.source.address)}@{digest}"
    if request.is_passive:
        _pulled(engines.find(), image)
        return below
    repository = request.project.repository  # a scratch copy borrows its objects
    objects = [str(repository.common_dir / "objects")] if repository else []
    has_conda_python = any(each.manifest.source.conda == "python" for each in request.pins)
    needs_python = request.needs_tools_python or bool(request.of("pypi") and not has_conda_python)
    place = enter(image, request.backend, needs_python, objects)
    assert place.container
    # A file that is read in the working tree is no file of the image, however it came to be seen there.
    container = replace(place.container, shared=(*place.container.shared, str(request.project.top)))
    return Installed(replace(place, container=container), {pin.name: trees.Tree(Path(container.root), {})})
