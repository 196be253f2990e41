"""A virtual environment for the PyPI pins of one side. Its files are hard links to unpacked wheels."""

import re
import sys
from collections.abc import Sequence
from importlib.metadata import PathDistribution
from pathlib import Path

from msgspec.structs import replace
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from gpuvendor import sources
from gpuvendor.config.project import Dependency
from gpuvendor.environments import base, packages
from gpuvendor.environments.base import Installed, Request
from gpuvendor.errors import BadInput
from gpuvendor.sources import cuda_toolkit, requirements, solving, wheels
from gpuvendor.sources.solving import Wheel
from gpuvendor.system import cache, files, process, trees

DOWNLOADS_AT_ONCE = 8
# Scripts take the first Python on PATH, which may be that of a build's own environment on top of this one.
_SHEBANG = b"#!/usr/bin/env python\n"
_SCRIPT = "import sys\nfrom {module} import {first}\nif __name__ == '__main__':\n    sys.exit({function}())\n"
_DATA = re.compile(r"[^/]+\.data/(\w+)/(.+)")
_OUTSIDE = {"scripts": "bin/", "headers": "include/", "data": ""}


def _in_site(member: str) -> str:
    """A wheel's file by its path from site-packages, or as it is if it goes elsewhere."""
    data = _DATA.fullmatch(member)
    return data[2] if data and data[1] not in _OUTSIDE else member


def _distribution(tree: trees.Tree) -> PathDistribution:
    return PathDistribution(next(tree.root.glob("*.dist-info")))


def _write_script(path: Path, text: bytes) -> None:
    path.unlink(missing_ok=True)
    path.write_bytes(_SHEBANG + text)
    path.chmod(0o755)


def _fill(root: Path, python: str, unpacked: Sequence[trees.Tree]) -> None:
    """Make a virtual environment of hard links to the unpacked wheels, with their scripts."""
    site = solving.virtual_environment(python, root).relative_to(root)
    for script in root.glob("bin/[Aa]ctivate*"):  # they name the folder, which is about to move
        script.unlink()
    for tree in unpacked:
        places = {name: f"{site}/{_in_site(name)}" for name in tree.files}
        outside = (data for name in tree.files if (data := _DATA.fullmatch(name)) and data[1] in _OUTSIDE)
        places |= {data[0]: _OUTSIDE[data[1]] + data[2] for data in outside}
        trees.link(tree.root, places, root)
        for path in (root / place for place in places.values() if place.startswith("bin/")):
            with path.open("rb") as file:
                if file.read(8) == b"#!python":
                    _write_script(path, file.read().partition(b"\n")[2])
        for entry in _distribution(tree).entry_points:
            if entry.group in ("console_scripts", "gui_scripts") and re.fullmatch(r"\w[\w.+-]*", entry.name):
                text = _SCRIPT.format(
                    module=entry.module, first=entry.attr.split(".")[0], function=entry.attr
                )
                _write_script(root / "bin" / entry.name, text.encode())
    for toolkit in (root / site).glob("nvidia/cu[0-9]*"):
        cuda_toolkit.add_links(toolkit)


def _package(wheel: Wheel, tree: trees.Tree) -> packages.Package:
    wanted = map(Requirement, _distribution(tree).requires or ())
    requires = {str(canonicalize_name(needed.name)): str(needed.specifier) for needed in wanted}
    return packages.Package(wheel.version, list(map(_in_site, tree.files)), requires)


def _check_digest(request: Request, dependency: Dependency, installed: trees.Index) -> None:
    pinned = sources.upstream(request.project, dependency).fetch(dependency.pin).files
    contents = {file.sha256 for file in installed.values()}
    if not dependency.pin.local_digest:
        return
    for name, file in pinned.items():
        if file.sha256 not in contents:
            raise BadInput(
                f"{dependency.file}: pin.digest: pip chose a wheel of {dependency.name} with another {name}",
                "Find out why the index has two wheels of that version before you change the digest.",
            )


def _solution(python: str, wanted: Sequence[str], options: Sequence[str], like: str) -> list[Wheel]:
    subject = "pip solution", wanted, options, solving.identity(python), wheels.constraints()
    default, note = cache.note(*subject, ""), cache.note(*subject, like)
    if (solution := cache.load(note, list[Wheel])) is None:
        prefer = cache.load(cache.note("pip environment", like), list[Wheel]) or []
        is_same = prefer and cache.load(default, list[Wheel]) == prefer  # none of these pins has moved
        solution = prefer if is_same else solving.solve(python, wanted, options, prefer)
        base.remember_solution(solution, note, default)
    return solution


def install(request: Request, below: Installed, like: Installed) -> Installed:
    pins, place = request.of("pypi"), below.place
    if request.is_passive and place.python:  # pip would run it
        return below
    python = place.python or sys.executable
    pinned: dict[str, str] = {}  # by the dependency's name: its package
    versions: dict[str, str] = {}  # by package
    wanted: list[str] = []
    given_options: list[str] = []
    for dependency in pins:
        package = pinned[dependency.name] = canonicalize_name(dependency.manifest.source.address)
        versions[package] = dependency.pin.label
        wanted.append(f"{package}{requirements.extras(request.project, dependency)}=={dependency.pin.label}")
        given_options += requirements.index_options(request.project, dependency)
    wanted += [*cuda_toolkit.companions(versions), *request.more.get("pypi", ())]
    options = tuple(dict.fromkeys(given_options))
    solution = _solution(python, wanted, options, like.solutions.get("pypi", ""))
    # Two wheels may have the same files, as triton and pytorch-triton do. The last to be linked wins.
    ordered = sorted(solution, key=lambda wheel: wheel.name in versions)
    unpacked = process.in_parallel(
        lambda wheel: solving.fetch(python, wheel, options), ordered, DOWNLOADS_AT_ONCE
    )
    name = files.key([tree.name for tree in unpacked], solving.identity(python))
    cache.store(cache.note("pip environment", name), solution)
    root = base.obtain(name, base.title(pins) or wanted[0], lambda folder: _fill(folder, python, unpacked))
    site = next(root.glob("lib/*/site-packages"))
    whole = {wheel.name: tree for wheel, tree in zip(ordered, unpacked, strict=True)}
    found = {wheel.name: _package(wheel, whole[wheel.name]) for wheel in ordered}

    def files_of(package: str) -> trees.Index:
        parts = (whole[member].files for member in packages.members(package, found))
        index = {_in_site(member): file for part in parts for member, file in part.items()}
        return {file: index[file] for file in packages.files_of(package, found)}

    for dependency in pins:
        _check_digest(request, dependency, whole[pinned[dependency.name]].files)
    own = {pin: trees.Tree(site, files_of(package)) for pin, package in pinned.items()}
    programs = (str(root / "bin"), *map(str, sorted(site.glob("nvidia/*/bin"))), *place.paths.get("PATH", ()))
    place = replace(
        place,
        key=files.key(place.key, name),
        variables=place.variables | {"VIRTUAL_ENV": str(root)},
        paths=place.paths | {"PATH": programs},
        folders=(*place.folders, str(root)),
        python=str(root / "bin/python"),
        needs_tools_python=not place.python,
    )
    return Installed(
        place=place,
        trees={**below.trees, **own},
        packages={**below.packages, **packages.others(list(versions), found)},
        solutions={**below.solutions, "pypi": name},
    )
