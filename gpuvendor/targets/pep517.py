"""Builds a Python project and installs it, both in one virtual environment that lasts: `pep517.py JSON`.

A lasting environment keeps include paths the same from build to build, and shows afterwards which
version of a requirement was built against.
"""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping
from importlib.metadata import distributions
from pathlib import Path
from typing import NamedTuple


class Request(NamedTuple):
    environment: str
    python: str
    pip: str  # its folder, beside which is that of `build`
    packages: tuple[str, ...]  # folders that the environment is to see
    sites: tuple[str, ...]  # those of them whose .pth files are to be heeded
    scripts: tuple[str, ...]
    isolation: bool
    source: str = ""  # the project, if there is one to build
    settings: Mapping[str, str] = {}
    requires: tuple[str, ...] = ()
    pins: tuple[str, ...] = ()  # which must go before the packages that it sees


def _create(request: Request) -> Path:
    environment = Path(request.environment)
    python = environment / "bin/python"
    if not python.exists():
        subprocess.run(
            [request.python, "-Im", "venv", "--without-pip", "--symlinks", environment], check=True
        )
    site = next(environment.glob("lib/*/site-packages"))
    if request.packages:
        lines = [*request.packages, *(f"import site; site.addsitedir({each!r})" for each in request.sites)]
        (site / "user-packages.pth").write_text("".join(f"{line}\n" for line in lines))
    if not request.source and not os.path.lexists(site / "pip"):  # for a command's own `pip install .`
        (site / "pip").symlink_to(request.pip)
        for name in ("pip", "pip3"):
            _write_launcher(python.with_name(name), [str(python), "-m", "pip"])
    _redirect(request.scripts, python)
    return python


def _build(request: Request, python: Path) -> None:
    sys.path.append(str(Path(request.pip).parent))  # for a Python that is not the tool's
    from build import ProjectBuilder
    from packaging.requirements import Requirement

    os.environ["PATH"] = f"{python.parent}{os.pathsep}{os.environ['PATH']}"
    os.environ.pop("PYTHONPATH", None)

    def install(requirements: Iterable[str], *options: str) -> None:
        pip = [sys.executable, request.pip, f"--python={python}", "--disable-pip-version-check", "--no-input"]
        if wanted := sorted(requirements):
            subprocess.run([*pip, "install", *options, "--", *wanted], check=True)

    def lacking(requirements: Iterable[str]) -> set[str]:
        """As with pip's --no-build-isolation, any version that the user has will do."""
        path = [] if request.isolation else list(request.packages)
        return {
            each for each in requirements if not any(distributions(name=Requirement(each).name, path=path))
        }

    builder = ProjectBuilder(request.source, python_executable=str(python))
    install(request.pins, "--ignore-installed", "--no-deps")
    install({*lacking(builder.build_system_requires), *request.requires, *request.pins})
    install(lacking(builder.get_requires_for_build("wheel", request.settings)))
    with tempfile.TemporaryDirectory() as folder:
        wheel = builder.build("wheel", folder, request.settings)
        install([wheel], "--force-reinstall", "--no-deps")
        install([wheel])


def _write_launcher(path: Path, argv: list[str]) -> None:
    path.write_text(f'#!/bin/sh\nexec {shlex.join(argv)} "$@"\n')
    path.chmod(0o755)


def _redirect(folders: Iterable[str], python: Path) -> None:
    """The user's `pytest` would start the user's Python, which has neither this build nor its pins."""
    for script in (path for folder in folders for path in Path(folder).glob("*")):
        launcher = python.with_name(script.name)
        if os.path.lexists(launcher) or not script.is_file() or not os.access(script, os.R_OK | os.X_OK):
            continue
        with script.open("rb") as file:
            first, _, rest = file.read(200).partition(b"\n")
        if first.startswith(b"#!") and (b"python" in first or rest.startswith(b"'''exec'")):
            _write_launcher(launcher, [str(python), str(script)])


def main(request: Request) -> None:
    python = _create(request)
    if request.source:
        _build(request, python)


if __name__ == "__main__":
    main(Request(*json.loads(sys.argv[1])))
