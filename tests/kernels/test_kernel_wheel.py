"""What the build promises: a wheel that moves, and pins that cannot be bypassed."""

import re
import subprocess
import sys

from kernel_builds import build


def output_of(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, check=True, **options).stdout


def test_the_wheel_imports_anywhere_and_knows_its_pins(portable_build):
    (wheel,) = portable_build.glob("*.whl")
    assert "-cp311-abi3-" in wheel.name
    site = portable_build / "site"
    dynamic = output_of("readelf", "--dynamic", site / "gpuvendor_kernels/_native.abi3.so")
    assert "libstdc++" in dynamic
    assert not re.search(r"RPATH|RUNPATH|libcuda", dynamic)
    script = "import gpuvendor_kernels as k; print(k.pins()['example'])"
    assert output_of(sys.executable, "-S", "-c", script, cwd=site) == "1.2\n"


def test_a_pin_without_its_headers_does_not_fall_back_on_the_toolkits(nvcc, tmp_path):
    result = build(tmp_path, CMAKE_CUDA_COMPILER=nvcc, GV_FAMILIES="indexing", GV_CCCL_INCLUDES=tmp_path)
    assert result.returncode != 0
    assert "cub/version.cuh is not in GV_CCCL_INCLUDES" in result.stdout
