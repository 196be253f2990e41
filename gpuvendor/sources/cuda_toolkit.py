"""NVIDIA's wheels that together are a CUDA toolkit."""

from collections.abc import Mapping
from pathlib import Path

NVCC = "nvidia-cuda-nvcc"
WHEELS = (NVCC, "nvidia-cuda-runtime", "nvidia-cuda-cccl", "nvidia-cuda-crt", "nvidia-nvvm")


def companions(pinned: Mapping[str, str]) -> list[str]:
    """nvcc's wheel accepts any release of the others, but works only with its own."""
    release = ".".join(pinned.get(NVCC, "").split(".")[:2])
    return [f"{name}=={release}.*" for name in WHEELS if release and name not in pinned]


def add_links(root: Path) -> None:
    """The two that CMake looks for."""
    for runtime in root.glob("lib/libcudart.so.*"):
        for link, target in (("lib64", "lib"), ("lib/libcudart.so", runtime.name)):
            if not (root / link).exists():
                (root / link).symlink_to(target)
