"""Builds the kernels' wheel as gpuvendor does, but with no pins: the portable kernels need none."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import gpuvendor.kernels

NATIVE = Path(gpuvendor.kernels.__file__).with_name("native")
_BUILD = """
import sys
from scikit_build_core.build import build_wheel
build_wheel(sys.argv[1], dict(setting.split("=", 1) for setting in sys.argv[2:]))
"""


def build(folder, **defines):
    """Returns the finished process. The wheel, if any, is in `folder`, and unpacked in `folder`/site."""
    settings = [f"build-dir={folder / 'build'}", *(f"cmake.define.{k}={v}" for k, v in defines.items())]
    result = subprocess.run(
        [sys.executable, "-c", _BUILD, folder, *settings],
        cwd=NATIVE,
        env=os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    for wheel in folder.glob("*.whl"):
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(folder / "site")
    return result
