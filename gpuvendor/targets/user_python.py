"""The Python on the user's PATH, whose packages a build with `isolation: false` sees."""

import functools
import shutil
from pathlib import Path

import msgspec

from gpuvendor.errors import EnvironmentFault
from gpuvendor.system import cache, console, files, process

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
def find() -> Python:
    name = "python" if shutil.which("python") else "python3"
    answer = process.capture([name, "-c", _ASK], cwd=cache.temporary(), timeout=60)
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


def header_folders() -> list[Path]:
    python = find()
    places = (
        [Path(folder, name) for folder in python.path if Path(folder, name).is_dir()] for name in _HEADERS
    )
    return [Path(python.include), *(found[0] for found in places if found)]
