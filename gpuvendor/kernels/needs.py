"""What a build takes from the pins, as patterns of file names for each of CMake's variables."""

from collections.abc import Iterable, Mapping
from importlib import import_module

from gpuvendor.kernels import suite

_NEEDS = {family: import_module(f"{suite.__name__}.{family}").NEEDS for family in suite.FAMILIES}
_PORTABLE_BUILDS = {"cuda": "portable"}  # for the backends whose default kernels are not the portable ones
VARIABLES = tuple(sorted({name for needs in _NEEDS.values() for files in needs.values() for name in files}))


def of(families: Iterable[str], backend: str, options: Mapping[str, str]) -> dict[str, list[str]]:
    is_portable = options.get("GV_PORTABLE", "").upper() in ("ON", "1", "TRUE", "YES")
    build = _PORTABLE_BUILDS.get(backend, backend) if is_portable else backend
    return {name: files for family in families for name, files in _NEEDS[family].get(build, {}).items()}
