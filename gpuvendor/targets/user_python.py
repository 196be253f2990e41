"""The Python on the user's PATH, or that of an environment, whose packages a build sees."""

import functools
from pathlib import Path

import msgspec

from gpuvendor.errors import EnvironmentFault, Missing
from gpuvendor.system import console, files
from gpuvendor.system.places import HERE, Place

_ASK = """
import json, site, sys, sysconfig
scripts = [sysconfig.get_path("scripts"), *[site.getuserbase() + "/bin"] * bool(site.ENABLE_USER_SITE)]
path = list(filter(None, sys.path))
print(json.dumps([sys.executable, sys.version, path, scripts, sysconfig.get_path("include")]))
"""
# Where the packages that extensions are written against keep their headers.
_HEADERS = (
    *("torch/include", "torch/include/torch/csrc/api/include", "pybind11/include", "nanobind/include"),
    *("numpy/_core/include", "numpy/core/include", "tvm_ffi/include", "jaxlib/include"),
)


class Python(msgspec.Struct, array_like=True):
    executable: str
    version: str
    path: list[str]
    scripts: list[str]
    include: str


@functools.cache
def find(place: Place = HERE) -> Python:
    name = place.python or ("python" if place.which("python") else "python3")
    answer = place.capture([name, "-c", _ASK])
    if answer.code and place.container:
        raise Missing(f"{place.container.image} has no Python", "Pin an image that has one.")
    if answer.code:
        raise EnvironmentFault(
            f"`isolation: false` needs {name} on PATH, which failed: {console.one_line(answer.err)}",
            "Activate the environment that the project is built in.",
        )
    return msgspec.json.decode(answer.out.strip().rpartition("\n")[2], type=Python)


def identity() -> str:
    """Changes when a package is installed, upgraded or removed."""
    python = find()
    records = (record for folder in python.path for record in sorted(Path(folder).glob("*-info")))
    return files.key(python, [(record, record.lstat().st_mtime_ns) for record in records])


def visible(place: Place, isolation: bool) -> list[Python]:
    """Those whose packages a build sees: its environment's or image's and, without isolation, the user's."""
    own = [find(place)] if place.python or place.container else []
    return own if isolation or place.container else [*own, find()]


def header_folders(place: Place, isolation: bool) -> list[Path]:
    if not (pythons := [] if isolation and not place.python else visible(place, isolation)):
        return []
    path = [
        folder
        for python in pythons
        for folder in python.path
        if folder.endswith("-packages") or not place.container
    ]
    found = (next(filter(place.real, (Path(folder, name) for folder in path)), None) for name in _HEADERS)
    return [Path(pythons[0].include), *filter(None, found)]
