"""A conda environment for the conda pins of one side."""

import os
from pathlib import Path

from msgspec.structs import replace

from gpuvendor.environments import base, packages
from gpuvendor.environments.base import Installed, Request
from gpuvendor.errors import EnvironmentFault
from gpuvendor.sources import channels
from gpuvendor.system import cache, console, files, trees
from gpuvendor.system.places import Place

# So that a compiler which the environment does not bring finds its libraries too.
_FOLDERS = {
    "PATH": "bin",
    "CPATH": "include",
    "LIBRARY_PATH": "lib",
    "CMAKE_PREFIX_PATH": "",
    "PKG_CONFIG_PATH": "lib/pkgconfig",
}
_ACTIVATE = 'env -0; echo -ne "\\0"; for script; do . "$script" >&2; done; env -0'


def _solved(request: Request, like: str) -> str:
    """Solve and install the environment, unless the cache has it, and return its name there."""
    pins = request.of("conda")
    specs = [f"{dependency.manifest.source.address} =={dependency.pin.label}" for dependency in pins]
    specs += request.more.get("conda", ())
    subject = specs, channels.addresses(), channels.machine(request.cuda)
    note = cache.note("conda solution", *subject, like)
    if (name := cache.load(note, str)) and base.is_whole(name):
        return name
    records = channels.solve(specs, channels.installed(base.root_of(like)) if like else (), request.cuda)
    name = files.key(sorted((record.url, record.sha256) for record in records), cache.root())
    what = base.title(pins) or specs[0]
    base.obtain(name, what, lambda folder: channels.install(records, folder, base.root_of(name), what))
    base.remember_solution(name, note, default=cache.note("conda solution", *subject, ""))
    return name


def _activated(place: Place, prefix: Path) -> Place:
    """Add the variables that the packages' activation scripts set, such as a compiler's name."""
    if not (scripts := sorted(prefix.glob("etc/conda/activate.d/*.sh"))):
        return place
    answer = place.capture(["bash", "-c", _ACTIVATE, "bash", *scripts])
    if answer.code:
        cause = f"a conda package's activation script failed: {console.one_line(answer.err)}"
        raise EnvironmentFault(cause, "These scripts need bash.")
    before, _, after = (text.split("\0") for text in answer.out.partition("\0\0"))
    changed = {}
    for entry in sorted(set(after) - set(before) - {""}):
        variable, _, value = entry.partition("=")
        changed[variable] = value
    paths = {name: first for name, first in place.paths.items() if name not in changed}
    if "PATH" in changed:  # whose first folders say which programs the environment brings
        paths["PATH"] = place.paths["PATH"]
    return replace(place, variables=place.variables | changed, paths=paths)


def install(request: Request, below: Installed, like: Installed) -> Installed:
    name = _solved(request, like.solutions.get("conda", ""))
    prefix, place = base.root_of(name), below.place
    found = {
        record.name.normalized: packages.Package(
            version=str(record.version),
            files=[file for file in map(str, record.files) if "__pycache__" not in file],
            requires={spec.partition(" ")[0]: spec.partition(" ")[2] for spec in record.depends},
        )
        for record in channels.installed(prefix)
    }
    pinned = {pin.name: pin.manifest.source.address.lower() for pin in request.of("conda")}
    first = {variable: (str(prefix / folder),) for variable, folder in _FOLDERS.items()}
    place = replace(
        place,
        key=files.key(place.key, name),
        variables=place.variables | {"CONDA_PREFIX": str(prefix)},
        paths=place.paths | first,
        folders=(*place.folders, str(prefix)),
    )
    if os.path.lexists(python := prefix / "bin/python"):
        place = replace(place, python=str(python), variables=place.variables | {"PYTHONNOUSERSITE": "1"})
    own = {
        pin: trees.Tree(prefix, trees.scan(prefix, packages.files_of(package, found)))
        for pin, package in pinned.items()
    }
    return Installed(
        place=place if request.is_passive else _activated(place, prefix),
        trees={**below.trees, **own},
        packages={**below.packages, **packages.others(list(pinned.values()), found)},
        solutions={**below.solutions, "conda": name},
    )
