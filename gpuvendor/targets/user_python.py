"""The Python on the user's PATH, or that of an environment, whose packages a build sees."""

import functools
from pathlib import Path

import msgspec

from gpuvendor.errors import EnvironmentFault, Missing
from gpuvendor.system import console, files, process
from gpuvendor.system.places import HERE, Place

# Runs in any Python 3. A script belongs to this Python if its `#!` lines name it.
_DESCRIBE = r"""
import sys
sys.path = [folder for folder in sys.path if folder]
import json, os, re, site, sysconfig

home = os.path.dirname(sys.executable)
named = re.compile(re.escape(home) + r"/python[\w.]*")
is_virtual = sys.prefix != sys.base_prefix
folders = [home, sysconfig.get_path("scripts")]
if site.ENABLE_USER_SITE:
    folders.append(site.getuserbase() + "/bin")

def is_own_script(path):
    if not os.path.isfile(path) or not os.access(path, os.R_OK | os.X_OK):
        return False
    with open(path, "rb", 0) as file:
        start = os.fsdecode(file.read(1024))
    found = start.startswith("#!") and named.search("\n".join(start.split("\n")[:2]))
    return found and (is_virtual or os.path.realpath(found.group()) == os.path.realpath(sys.executable))

scripts = {}
for folder in filter(os.path.isdir, dict.fromkeys(folders)):
    for name in os.listdir(folder):
        if name.isprintable() and is_own_script(folder + "/" + name):
            scripts[name] = folder + "/" + name
# If a .pth file listed the standard library, pip's isolated builds would drop it from their path.
standard = os.path.dirname(os.__file__)
own_path = [
    folder for folder in sys.path
    if folder != standard and not re.search(r"/(lib-dynload|python\d+\.zip)$", folder)
]
print(json.dumps(dict(
    executable=sys.executable, version=sys.version, prefix=sys.prefix, path=own_path, scripts=scripts,
    include=sysconfig.get_path("include"), has_user_site=bool(site.ENABLE_USER_SITE),
)))
"""
# Where the packages that extensions are written against keep their headers.
_HEADERS = (
    "torch/include",
    "torch/include/torch/csrc/api/include",
    "pybind11/include",
    "nanobind/include",
    "numpy/_core/include",
    "numpy/core/include",
    "tvm_ffi/include",
    "jaxlib/include",
)


class Python(msgspec.Struct):
    executable: str
    version: str
    prefix: str
    path: list[str]  # sys.path, without the standard library
    scripts: dict[str, str]  # the path of each program that starts this Python, such as pytest
    include: str
    has_user_site: bool  # `pip install --user` works

    @property
    def site_folders(self) -> list[str]:
        return [folder for folder in self.path if folder.endswith("-packages")]


@functools.cache
def _ask(place: Place) -> Python | str:
    """Describe the place's Python, or say why that failed."""
    for name in [place.python] if place.python else ["python", "python3"]:
        argv = [name, "-c", _DESCRIBE]
        if place.container or place.python:
            answer = place.capture(argv)
        elif place.which(name):
            # In the current folder, where pyenv finds the project's .python-version.
            answer = process.capture(argv, env=place.changes(), timeout=120)
        else:
            answer = process.Finished(127, "", f"there is no {name}")
        if not answer.code:
            return msgspec.json.decode(answer.out.strip().rpartition("\n")[2], type=Python)
    return console.one_line(answer.err)


def find_if_any(place: Place) -> Python | None:
    answer = _ask(place)
    return answer if isinstance(answer, Python) else None


def find(place: Place = HERE) -> Python:
    answer = _ask(place)
    if isinstance(answer, Python):
        return answer
    if place.container:
        raise Missing(f"{place.container.image} has no Python", "Pin an image that has one.")
    raise EnvironmentFault(
        f"the build needs a working {place.python or 'python on PATH'}: {answer}",
        "Activate the environment that the project is built in.",
    )


def identity() -> str:
    """A key that changes when the user installs, upgrades or removes a package."""
    python = find()
    records = (record for folder in python.path for record in sorted(Path(folder).glob("*-info")))
    return files.key(python.executable, python.path, [(path, path.lstat().st_mtime_ns) for path in records])


def visible(place: Place, isolation: bool) -> list[Python]:
    """The Pythons whose packages a build sees: its environment's and, without isolation, the user's."""
    pythons = []
    if place.python or place.container:
        pythons.append(find(place))
    if not isolation and not place.container:
        pythons.append(find())
    return pythons


def header_folders(place: Place, isolation: bool) -> list[Path]:
    """The headers of Python itself, and of the packages that extensions are written against."""
    if isolation and not place.python:
        return []
    pythons = visible(place, isolation)
    searched: list[str] = []
    for python in pythons:
        searched += python.site_folders if place.container else python.path
    folders = [Path(pythons[0].include)]
    for name in _HEADERS:
        present = (Path(folder, name) for folder in searched if place.real(Path(folder, name)))
        if first := next(present, None):
            folders.append(first)
    return folders
