"""NVIDIA's wheels that together are a CUDA toolkit."""

from collections.abc import Mapping
from pathlib import Path

from gpuvendor.config.project import Dependency

NVCC = "nvidia-cuda-nvcc"
WHEELS = (NVCC, "nvidia-cuda-runtime", "nvidia-cuda-cccl", "nvidia-cuda-crt", "nvidia-nvvm")


def may_bring_nvcc(dependency: Dependency) -> bool:
    """Whether installing this pin may supply nvcc, so that no toolkit is to be installed beside it."""
    source = dependency.manifest.source
    return bool(source.image) or "nvcc" in source.address


def companions(pinned: Mapping[str, str]) -> list[str]:
    """The requirements to add to a pinned nvcc, which accepts any release of these but needs its own."""
    if NVCC not in pinned:
        return []
    release = ".".join(pinned[NVCC].split(".")[:2])
    return [f"{name}=={release}.*" for name in WHEELS if name not in pinned]


def add_links(root: Path) -> None:
    """Add lib64 and libcudart.so, which CMake looks for and the wheels lack."""
    for runtime in root.glob("lib/libcudart.so.*"):
        for link, target in (("lib64", "lib"), ("lib/libcudart.so", runtime.name)):
            if not (root / link).exists():
                (root / link).symlink_to(target)
