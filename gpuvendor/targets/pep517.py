"""Builds a Python project and installs it, both in the trial's virtual environment: `pep517.py JSON`.

A lasting environment keeps include paths the same from build to build, and shows afterwards which
version of a requirement was built against.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from importlib.metadata import distributions
from pathlib import Path
from typing import NamedTuple


class Request(NamedTuple):
    python: str  # of the trial's environment
    pip: str  # the package's folder, beside which is that of `build`
    source: str
    settings: Mapping[str, str]
    requires: Sequence[str]
    pins: Sequence[str]  # to install even if the environment sees them already
    trusted_folders: Sequence[str]  # any version of a build requirement that is in these will do


def main(request: Request) -> None:
    sys.path.append(str(Path(request.pip).parent))  # for a Python that is not the tool's
    from build import ProjectBuilder
    from packaging.requirements import Requirement

    os.environ.pop("PYTHONPATH", None)
    pip = [sys.executable, request.pip, f"--python={request.python}", "--disable-pip-version-check"]

    def install(requirements: Iterable[str], *options: str) -> None:
        if wanted := sorted(requirements):
            subprocess.run([*pip, "--no-input", "install", *options, "--", *wanted], check=True)

    def is_missing(requirement: str) -> bool:
        return not any(distributions(name=Requirement(requirement).name, path=list(request.trusted_folders)))

    builder = ProjectBuilder(request.source, python_executable=request.python)
    install(request.pins, "--ignore-installed", "--no-deps")
    install({*filter(is_missing, builder.build_system_requires), *request.requires, *request.pins})
    install(filter(is_missing, builder.get_requires_for_build("wheel", request.settings)))
    with tempfile.TemporaryDirectory() as folder:
        wheel = builder.build("wheel", folder, request.settings)
        install([wheel], "--force-reinstall", "--no-deps")
        install([wheel])


if __name__ == "__main__":
    main(Request(*json.loads(sys.argv[1])))
