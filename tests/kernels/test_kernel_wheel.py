"""What the build promises: a wheel that moves, pins that cannot be bypassed, and whole ROCm code."""

import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from kernel_builds import build

AMD_TARGETS = ("gfx90a", "gfx942", "gfx1100")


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


def test_every_rocm_kernel_is_built_for_every_target_without_spills(tmp_path):
    root = Path(os.environ.get("ROCM_PATH") or pytest.skip("ROCM_PATH is not set; see .ci/install-rocm"))
    compiler = next(path for path in (root / "llvm/bin/clang++", root / "bin/clang++") if path.exists())
    result = build(
        tmp_path,
        GV_BACKEND="rocm",
        GV_ROCM_ROOT=root,
        GV_CXX_FLAGS="-Wall -Werror",
        CMAKE_CXX_COMPILER=compiler,
        CMAKE_HIP_COMPILER=compiler,
        CMAKE_HIP_ARCHITECTURES=";".join(AMD_TARGETS),
        CMAKE_HIP_FLAGS="-Rpass-analysis=kernel-resource-usage",
    )
    assert result.returncode == 0, result.stdout

    library = (tmp_path / "site/gpuvendor_kernels/_native.abi3.so").read_bytes()
    bundles = library.count(b"__CLANG_OFFLOAD_BUNDLE__")
    assert bundles > 0
    for target in AMD_TARGETS:
        assert library.count(f"hipv4-amdgcn-amd-amdhsa--{target}".encode()) == bundles

    compiled = Counter(re.findall(r"Function Name: (\S+)", result.stdout))
    for kernel in ("multiply", "forward", "backward_queries", "backward_keys", "gather_rows", "sum_tiles"):
        assert {count for name, count in compiled.items() if kernel in name} == {len(AMD_TARGETS)}
    spills = re.findall(r"(?:GPRs Spill|ScratchSize \[bytes/lane\]): (\d+)", result.stdout)
    assert len(spills) == 3 * compiled.total()
    assert set(spills) == {"0"}
