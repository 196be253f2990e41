"""A family is a folder on each side, and one name in the settings."""

import subprocess
import sys
from typing import get_args, get_type_hints

import pytest
from kernel_builds import NATIVE

from gpuvendor.config.settings import Target
from gpuvendor.kernels import needs, suite
from gpuvendor.kernels.suite.libraries import CCCL, CUDNN, ROCPRIM


def test_both_sides_and_the_settings_name_the_same_families():
    native = {path.parent.name for path in NATIVE.glob("src/*/CMakeLists.txt")}
    assert native == set(suite.FAMILIES) == set(get_args(get_args(get_type_hints(Target)["suite"])[0]))


@pytest.mark.parametrize(
    ("families", "backend", "options", "expected"),
    [
        (["conv"], "cuda", {}, CUDNN),
        (["sdpa", "indexing"], "cuda", {"GV_PORTABLE": "OFF"}, CUDNN | CCCL),
        (["sdpa", "indexing"], "cuda", {"GV_PORTABLE": "on"}, CCCL),
        (["conv", "indexing"], "rocm", {"GV_PORTABLE": "ON"}, ROCPRIM),
        (["sdpa"], "rocm", {}, {}),
    ],
)
def test_what_a_build_needs(families, backend, options, expected):
    assert needs.of(families, backend, options) == expected
    assert expected.keys() <= set(needs.VARIABLES)


def test_asking_for_the_needs_does_not_import_numpy():
    script = "import sys, gpuvendor.kernels.needs; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
