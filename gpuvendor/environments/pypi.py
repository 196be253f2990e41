"""A virtual environment for one side: the project's Python packages, and its PyPI pins."""

import os
import re
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace
from packaging.utils import canonicalize_name

from gpuvendor import sources
from gpuvendor.config.project import Dependency
from gpuvendor.environments import base, own_packages, packages
from gpuvendor.environments.base import Installed, Request
from gpuvendor.errors import BadInput, Unsolvable
from gpuvendor.sources import cuda_toolkit, package_tools, requirements, uv
from gpuvendor.sources.managers.base import Manager, Package
from gpuvendor.sources.project_files import temporary_file
from gpuvendor.system import cache, files, trees
from gpuvendor.system.places import Place

# Scripts take the first Python on PATH, which is that of a trial's own environment on top of this one.
_SHEBANG = b"#!/usr/bin/env python\n"
_PYTHON_SHEBANG = re.compile(rb"""#!/\S*/python[\d.]*\n|#!/bin/sh\n'''exec' .*python.*\n' '''\n""")


class _Solved(NamedTuple):
    name: str  # of the environment in the cache
    versions: dict[str, str]


def _package(dependency: Dependency) -> str:
    return canonicalize_name(dependency.manifest.source.address)


def _requirement(request: Request, dependency: Dependency) -> str:
    return f"{_package(dependency)}{requirements.extras(request.project, dependency)}=={dependency.pin.label}"


def _python(request: Request, place: Place) -> str:
    """The interpreter: that of a conda environment, the cell's, the project's, or else gpuvendor's."""
    if place.python:
        if request.python and not _is_release(Path(place.python).parents[1], request.python):
            raise BadInput(
                f"a cell asks for Python {request.python}, and {request.title} brings another",
                "Give the target only the cells that fit it, under `cells`.",
            )
        return place.python
    if request.python:
        return uv.find_python(request.python, request.project.root)
    return request.manager.python() if request.manager and not place.container else sys.executable


def _is_release(prefix: Path, release: str) -> bool:
    return f"{packages.of_conda(prefix)['python'].version}.".startswith(f"{release}.")


def _identity(python: str) -> tuple[object, ...]:
    real = Path(python).resolve()
    return str(real), real.stat().st_size


def _finish(folder: Path, own: Sequence[str], conda: Path | None) -> None:
    """Make an environment fit to be moved, and to lie below a trial's."""
    for script in folder.glob("bin/[Aa]ctivate*"):
        script.unlink()
    # A conda package's script would otherwise start the Python that lacks this environment's packages.
    for script in (*folder.glob("bin/*"), *(conda.glob("bin/*") if conda else ())):
        own_script = folder / "bin" / script.name
        if script.is_symlink() or not script.is_file() or (script != own_script and own_script.exists()):
            continue
        with script.open("rb") as file:
            shebang = _PYTHON_SHEBANG.match(file.read(4096))
        if shebang:
            text = _SHEBANG + script.read_bytes()[shebang.end() :]
            own_script.unlink(missing_ok=True)
            own_script.write_bytes(text)
            own_script.chmod(0o755)
    for toolkit in folder.glob("lib/*/site-packages/nvidia/cu[0-9]*"):
        cuda_toolkit.add_links(toolkit)
    own_packages.record(folder, own)


def _beyond_lock(request: Request, manager: Manager) -> list[str]:
    """What the target asks for that the lock does not have, such as a build requirement that is a pin."""
    locked = manager.versions()
    pins = (pin for pin in request.of("pypi") if Package.of(pin.manifest.source) not in locked)
    return [*(_requirement(request, pin) for pin in pins), *request.more.get("pypi", ())]


def _from_lock(request: Request, manager: Manager, python: str, conda: Path | None) -> str:
    more = _beyond_lock(request, manager)
    name = files.key(manager.key(), more, _identity(python))

    def install(folder: Path) -> None:
        package_tools.make_virtual_environment(python, folder)
        own = manager.install(request.files.copy(), folder)
        if more:
            locked = packages.versions(packages.of_python(folder))
            kept = temporary_file("locked.txt", (f"{name}=={version}" for name, version in locked.items()))
            arguments = f"--constraint={kept}", f"--requirement={temporary_file('more.txt', more)}"
            python_there = folder / "bin/python"
            uv.Indexes().run("install", *arguments, python=python_there, cwd=cache.temporary(), what=more[0])
        _finish(folder, own, conda)

    base.obtain(name, request.title, install)
    return name


def _neighbours(request: Request) -> list[str]:
    """What the files that state the pins ask of other packages, as constraints."""
    pinned = set(map(_package, request.of("pypi")))
    found = []
    for file in sorted({file for pin in request.of("pypi") for file in requirements.stating(pin)}):
        for stated in requirements.stated_in(request.files, file):
            if canonicalize_name(stated.name) not in pinned and stated.specifier:
                marker = f"; {stated.marker}" if stated.marker else ""
                found.append(f"{stated.name}{stated.specifier}{marker}")
    return found


def _problem(request: Request, pins: Sequence[Dependency], conda: Path | None) -> uv.Problem:
    manager = request.manager
    if manager and manager.makes_prefix:
        wanted = _beyond_lock(request, manager)
    else:
        if manager:  # a group for the oldest release keeps that
            pins = [
                pin
                for pin in pins
                if not manager.holds_another(Package.of(pin.manifest.source), pin.pin.label)
            ]
        wanted = [_requirement(request, pin) for pin in pins]
        wanted += cuda_toolkit.companions({_package(pin): pin.pin.label for pin in pins})
        wanted += request.more.get("pypi", ())
    if not manager:
        return uv.Problem(wanted, _neighbours(request), uv.WHEELS_ONLY)
    named = {Package.pypi(requirement.name).name for requirement in requirements.parsed(wanted)}
    named |= {package.name for package in manager.versions() if package.kind == "pypi"}
    # As pip does in a conda environment, count what conda installed as installed.
    return uv.Problem(wanted, provided=sorted(packages.of_python(conda).keys() - named) if conda else ())


def _indexes(request: Request) -> uv.Indexes:
    if request.manager:
        return uv.Indexes(request.manager.pip_options(), is_left_to_uv=request.manager.has_uv_indexes())
    options = (
        option for pin in request.of("pypi") for option in requirements.index_options(request.files, pin)
    )
    return uv.Indexes(list(dict.fromkeys(options)))


def _solve(
    request: Request, python: str, root: Path, prefer: Mapping[str, str], conda: Path | None
) -> uv.Solution:
    """Where the project states ranges, a pin that is not on trial gives way to one that is."""
    manager, pins = request.manager, request.of("pypi")

    def solve(held: Sequence[Dependency]) -> uv.Solution:
        problem = _problem(request, held, conda)
        if manager:
            problem = problem._replace(arguments=manager.pip_arguments(root))
        kept = {**prefer, **{_package(pin): pin.pin.label for pin in pins}}
        return uv.solve(
            problem,
            _indexes(request),
            python,
            root / manager.folder if manager else root,
            kept,
            request.title,
        )

    try:
        return solve(pins)
    except Unsolvable:
        on_trial = [pin for pin in pins if pin.name in request.moved]
        if not manager or len(on_trial) == len(pins):
            raise
    return solve(on_trial)


def _from_solution(request: Request, python: str, old: Installed, conda: Path | None) -> str:
    manager, indexes, like = request.manager, _indexes(request), old.solutions.get("pypi", "")
    problem = _problem(request, request.of("pypi"), conda)
    subject = "python solution", problem, manager and manager.key(), indexes.identity(), _identity(python)
    default, note = cache.note(*subject, ""), cache.note(*subject, like)
    known = cache.load(note, _Solved)
    if not known and (same := cache.load(default, _Solved)) and same.name == like:
        known = same  # nothing in this environment has moved
    if known and base.is_whole(known.name):
        return known.name
    prefer = packages.versions(packages.of_python(base.root_of(like))) if like else {}
    root = request.files.copy() if manager else cache.temporary()

    def afresh(side: Request) -> Mapping[str, str]:
        copy = root if side.files is request.files else side.files.copy()
        return _solve(side, python, copy, prefer={}, conda=conda).versions

    freed = base.newly_allowed(request, old, afresh)
    prefer = known.versions if known else {name: prefer[name] for name in prefer.keys() - freed}
    solution = _solve(request.releasing(freed), python, root, prefer, conda)
    own = [os.path.relpath(folder, root) for folder in solution.local_folders()]
    own += manager.own_packages() if manager else []
    name = files.key(solution.key(), own, _identity(python))

    def install(folder: Path) -> None:
        package_tools.make_virtual_environment(python, folder)
        uv.install(solution, indexes, folder / "bin/python", request.title)
        if overwritten := _overlapping(folder, request.of("pypi")):
            again = (f"--reinstall-package={package}" for package in overwritten)
            uv.install(solution, indexes, folder / "bin/python", request.title, *again)
        _finish(folder, own, conda)

    base.obtain(name, request.title, install)
    base.remember_solution(_Solved(name, solution.versions), note, default)
    return name


def _overlapping(folder: Path, pins: Sequence[Dependency]) -> list[str]:
    """The pins with files that another wheel has too, as triton and pytorch-triton do. The pin's must win."""
    found = packages.of_python(folder)
    owners = Counter(file for package in found.values() for file in package.files)
    installed = (name for name in map(_package, pins) if name in found)
    return [name for name in installed if any(owners[file] > 1 for file in found[name].files)]


def _tree(prefix: Path, name: str, found: Mapping[str, packages.Package]) -> trees.Tree:
    """A package's files, by the names under which they are imported. One with none there is a program."""
    site, names = packages.site_packages(prefix), packages.files_of(name, found)
    assert site
    start = f"{site.relative_to(prefix)}/"
    if inside := [file.removeprefix(start) for file in names if file.startswith(start)]:
        return trees.Tree(site, trees.scan(site, inside))
    return trees.Tree(prefix, trees.scan(prefix, names))


def _check_digest(request: Request, dependency: Dependency, installed: trees.Index) -> None:
    if not dependency.pin.local_digest or request.manager:
        return
    for name, file in sources.upstream(request.project, dependency).fetch(dependency.pin).files.items():
        if name in installed and installed[name].sha256 != file.sha256:
            raise BadInput(
                f"{dependency.file}: pin.digest: the installed wheel of {dependency.name} has another {name}",
                "Find out why the index has two wheels of that version before you change the digest.",
            )


def _entered(place: Place, name: str, prefix: Path) -> Place:
    site = packages.site_packages(prefix)
    assert site
    first = {
        "PATH": (str(prefix / "bin"), *map(str, sorted(site.glob("nvidia/*/bin")))),
        "CMAKE_PREFIX_PATH": (str(site),),  # where a build backend has find_package look
    }
    return replace(
        place,
        key=files.key(place.key, name),
        variables=place.variables | {"VIRTUAL_ENV": str(prefix)},
        paths=place.paths | {key: (*folders, *place.paths.get(key, ())) for key, folders in first.items()},
        folders=(*place.folders, str(prefix)),
        python=str(prefix / "bin/python"),
        needs_tools_python=not place.python and site.parent.name == f"python3.{sys.version_info.minor}",
    )


def _has_packages(request: Request, place: Place) -> bool:
    """Whether anything is to be installed over what conda or pixi has."""
    manager = request.manager
    if manager and manager.makes_prefix:
        return bool(_beyond_lock(request, manager))
    if request.of("pypi") or request.more.get("pypi") or (request.python and not place.python):
        return True
    return bool(manager and manager.has_pip_part())


def install(request: Request, below: Installed, like: Installed) -> Installed:
    manager, place = request.manager, below.place
    if request.is_passive and place.python:  # uv would run it
        return below
    python = _python(request, place)
    conda = below.prefixes["conda"] if place.python else None
    result, prefixes = below, [conda] if conda and manager else []
    if _has_packages(request, place):
        if manager and manager.is_lock and not manager.makes_prefix:
            name = _from_lock(request, manager, python, conda)
        else:
            name = _from_solution(request, python, like, conda)
        name, prefix = base.with_loan("pypi", name, base.root_of(name), request.loan)
        prefixes.append(prefix)
        result = below._replace(
            place=_entered(place, name, prefix),
            solutions={**below.solutions, "pypi": name},
            prefixes={**below.prefixes, "pypi": prefix},
        )
    own = {pin.name: trees.Tree(cache.temporary(), {}) for pin in request.of("pypi")}
    versions = dict(below.packages)
    for prefix in prefixes:
        found = packages.of_python(prefix)
        of_conda = below.packages if prefix == conda else {}
        versions |= {
            name: version for name, version in packages.versions(found).items() if name not in of_conda
        }
        for pin in request.of("pypi"):
            if _package(pin) in found:
                own[pin.name] = _tree(prefix, _package(pin), found)
                _check_digest(request, pin, own[pin.name].files)
    return result._replace(trees={**below.trees, **own}, packages=versions)
