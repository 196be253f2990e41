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
from collections.abc import Iterable
from importlib.metadata import distributions
from pathlib import Path
from typing import NamedTuple


class Request(NamedTuple):
    environment: str
    source: str
    settings: dict[str, str]
    requires: list[str]
    python: str = sys.executable
    # Without isolation: the user's packages and scripts, and the pins that must go before theirs.
    packages: tuple[str, ...] = ()
    scripts: tuple[str, ...] = ()
    pins: tuple[str, ...] = ()


def main(request: Request) -> None:
    from build import ProjectBuilder
    from packaging.requirements import Requirement

    environment = Path(request.environment)
    python = environment / "bin/python"
    if not python.exists():
        subprocess.run(
            [request.python, "-Im", "venv", "--without-pip", "--symlinks", environment], check=True
        )
    if request.packages:
        site = next(environment.glob("lib/*/site-packages"))
        (site / "user-packages.pth").write_text("".join(f"{folder}\n" for folder in request.packages))
        _redirect(request.scripts, python)
    os.environ["PATH"] = f"{python.parent}{os.pathsep}{os.environ['PATH']}"
    os.environ.pop("PYTHONPATH", None)

    def install(requirements: Iterable[str], *options: str) -> None:
        pip = [sys.executable, "-m", "pip", f"--python={python}", "--disable-pip-version-check", "--no-input"]
        if wanted := sorted(requirements):
            subprocess.run([*pip, "install", *options, "--", *wanted], check=True)

    def lacking(requirements: Iterable[str]) -> set[str]:
        """As with pip's --no-build-isolation, any version that the user has will do."""
        path = list(request.packages)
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


def _redirect(folders: Iterable[str], python: Path) -> None:
    """The user's `pytest` would start the user's Python, which has neither this build nor its pins."""
    for script in (path for folder in folders for path in Path(folder).glob("*")):
        launcher = python.with_name(script.name)
        if os.path.lexists(launcher) or not script.is_file() or not os.access(script, os.R_OK | os.X_OK):
            continue
        with script.open("rb") as file:
            first, _, rest = file.read(200).partition(b"\n")
        if first.startswith(b"#!") and (b"python" in first or rest.startswith(b"'''exec'")):
            launcher.write_text(f'#!/bin/sh\nexec {shlex.join([str(python), str(script)])} "$@"\n')
            launcher.chmod(0o755)


if __name__ == "__main__":
    main(Request(*json.loads(sys.argv[1])))
