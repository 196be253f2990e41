"""The HIP toolchain and AMD GPUs."""

import os
import re
from pathlib import Path

from gpuvendor.config.settings import Cell
from gpuvendor.system import process
from gpuvendor.toolchains.base import Gpu, Missing, Toolchain, flags, program, visible_gpus

DEFAULT_ARCH = ("gfx90a", "gfx942", "gfx1100")


def _root() -> Path:
    if chosen := os.environ.get("ROCM_PATH"):
        return Path(chosen).resolve()
    hipconfig = program("hipconfig")
    return Path(
        process.capture([hipconfig.path, "--rocmpath"], timeout=60).out.strip() if hipconfig else "/opt/rocm"
    )


def find(cell: Cell, *, fetch: bool = True) -> Toolchain:
    root = _root()
    bundled = [f"{root}/{folder}/clang++" for folder in ("lib/llvm/bin", "llvm/bin", "bin")]
    clang = program(*([cell.cxx] if cell.cxx else bundled))
    if not clang or not (root / "include/hip/hip_runtime.h").exists():
        raise Missing(f"no ROCm with HIP headers and clang++ in {root}", "Install ROCm, or set ROCM_PATH.")
    stated = root / "share/hip/version"
    parts = re.findall(
        r"HIP_VERSION_(?:MAJOR|MINOR|PATCH)=(\d+)", stated.read_text() if stated.exists() else ""
    )
    arch = cell.arch or DEFAULT_ARCH
    env = {"ROCM_PATH": str(root), "HIPCXX": clang.path, "CXX": clang.path}
    env |= flags("CXXFLAGS", list(cell.flags)) | flags("HIPFLAGS", list(cell.flags))
    defines = {
        "CMAKE_HIP_COMPILER": clang.path,
        "CMAKE_CXX_COMPILER": clang.path,
        "CMAKE_HIP_ARCHITECTURES": ";".join(arch),
    }
    versions = {"hip": ".".join(parts) or "unknown", "cxx": clang.version, "arch": " ".join(arch)}
    return Toolchain("rocm", versions, (clang.identity, str(root), *parts, *arch), env, defines, arch, root)


def libraries() -> list[Path]:
    return [_root() / "lib"]


def gpus() -> list[Gpu]:
    return visible_gpus("rocm", *map(str, libraries()))


def can_run(gpu: Gpu, arch: str) -> bool:
    """Code that does not name a feature, such as xnack+, runs with either setting."""
    return set(arch.split(":")) <= set(gpu.arch.split(":"))
