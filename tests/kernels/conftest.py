import importlib
import importlib.util
import os
import shutil
import sys

import pytest
from filelock import FileLock
from kernel_builds import build


@pytest.fixture(scope="session")
def nvcc():
    return shutil.which("nvcc") or pytest.skip("nvcc is not on PATH")


@pytest.fixture(scope="session")
def portable_build(nvcc, tmp_path_factory):
    """The folder of one CUDA build of the portable kernels, shared by all of pytest-xdist's workers."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "portable-kernels"
    folder.mkdir(exist_ok=True)
    with FileLock(folder / "lock"):
        if not (folder / "site").exists():
            (folder / "pins.json").write_text('{"example": "1.2"}')
            result = build(
                folder,
                CMAKE_CUDA_COMPILER=nvcc,
                CMAKE_CUDA_ARCHITECTURES="80-virtual",  # a GPU, if there is one, compiles the rest
                GV_PORTABLE="ON",
                GV_FAMILIES="conv;sdpa;indexing",  # tests/releases builds the primitives, which take minutes
                GV_CXX_FLAGS="-Wall -Werror",
                GV_PINS_FILE=folder / "pins.json",
            )
            assert result.returncode == 0, result.stdout
    return folder


@pytest.fixture(scope="session")
def kernels(request):
    """The `gpuvendor_kernels` that is installed, so that any build can be tested; or else a portable one."""
    if importlib.util.find_spec("gpuvendor_kernels") is None:
        sys.path.append(str(request.getfixturevalue("portable_build") / "site"))
    return importlib.import_module("gpuvendor_kernels")


@pytest.fixture(scope="session")
def gpu(kernels):
    """The kernels, on a machine that can run them."""
    try:
        kernels._native.device()
    except RuntimeError as error:
        pytest.skip(f"no GPU: {error}")
    return kernels
