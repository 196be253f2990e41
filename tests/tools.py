"""Fixtures that find real tools, and skip a test whose tool is missing."""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


def _find(name):
    found = shutil.which(name, path=os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]))
    return found or pytest.skip(f"{name} is not installed")


@pytest.fixture(scope="session")
def run():
    """Runs a real tool, or skips the test if it is missing. Gives all that it printed."""

    def run(tool, *args, cwd, check=True):
        argv = [_find(str(tool)), *map(str, args)]
        done = subprocess.run(argv, cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        assert not check or done.returncode == 0, done.stdout
        return done.stdout

    return run


@pytest.fixture(scope="session")
def cuobjdump():
    wheels = importlib.util.find_spec("nvidia")
    folders = wheels.submodule_search_locations if wheels else ()
    found = [path for folder in folders for path in Path(folder).glob("cu*/bin/cuobjdump")]
    return found[0] if found else Path(_find("cuobjdump"))


@pytest.fixture(scope="session")
def hip():
    """The start of a command that compiles HIP."""
    rocm = os.environ.get("ROCM_PATH") or pytest.skip("ROCM_PATH names no ROCm")
    compilers = [
        path for path in (Path(rocm, "llvm/bin/clang++"), Path(rocm, "bin/clang++")) if path.exists()
    ]
    return [compilers[0], f"--rocm-path={rocm}"] if compilers else pytest.skip("ROCM_PATH has no clang++")
