"""Builds a Python project and installs it, both in one virtual environment that lasts.

    pep517.py ENVIRONMENT SOURCE [SETTING=VALUE...] -- [REQUIREMENT...]

A lasting environment keeps include paths the same from build to build, and shows afterwards which
version of a requirement was built against.
"""

import os
import subprocess
import sys
import tempfile
import venv
from collections.abc import Iterable
from pathlib import Path


def main(environment: Path, source: Path, settings: dict[str, str], requires: list[str]) -> None:
    from build import ProjectBuilder

    python = environment / "bin/python"
    if not python.exists():
        venv.create(environment, symlinks=True)
    os.environ["PATH"] = f"{python.parent}{os.pathsep}{os.environ['PATH']}"
    os.environ.pop("PYTHONPATH", None)

    def install(requirements: Iterable[str], *options: str) -> None:
        pip = [sys.executable, "-m", "pip", f"--python={python}", "--disable-pip-version-check", "--no-input"]
        if wanted := sorted(requirements):
            subprocess.run([*pip, "install", *options, "--", *wanted], check=True)

    builder = ProjectBuilder(source, python_executable=str(python))
    install({*builder.build_system_requires, *requires})
    install(builder.get_requires_for_build("wheel", settings))
    with tempfile.TemporaryDirectory() as folder:
        wheel = builder.build("wheel", folder, settings)
        install([wheel], "--force-reinstall", "--no-deps")
        install([wheel])


if __name__ == "__main__":
    cut = sys.argv.index("--")
    pairs = (setting.partition("=") for setting in sys.argv[3:cut])
    main(Path(sys.argv[1]), Path(sys.argv[2]), {name: value for name, _, value in pairs}, sys.argv[cut + 1 :])
