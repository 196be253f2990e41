"""The HIP toolchain and AMD GPUs."""

import os
import re
from pathlib import Path

from gpuvendor.config.settings import Cell
from gpuvendor.system import process
from gpuvendor.toolchains.base import Gpu, Missing, Toolchain, flags, no_gpu, program

DEFAULT_ARCH = ("gfx90a", "gfx942", "gfx1100")
_TOPOLOGY = Path("/sys/class/kfd/kfd/topology/nodes")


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
    found = []
    for node in sorted(_TOPOLOGY.glob("*")) if os.access("/dev/kfd", os.R_OK | os.W_OK) else ():
        if not os.access(node / "properties", os.R_OK):
            continue
        facts = dict(re.findall(r"(\w+) (\d+)", (node / "properties").read_text()))
        if target := int(facts.get("gfx_target_version", 0)):
            arch = f"gfx{target // 10000}{target // 100 % 100:x}{target % 100:x}"
            banks = "".join(bank.read_text() for bank in node.glob("mem_banks/*/properties"))
            memory = sum(map(int, re.findall(r"size_in_bytes (\d+)", banks)))
            identity, driver = facts.get("unique_id", node.name), f"amdgpu {os.uname().release}"
            found.append(Gpu(f"AMD {arch}", arch, identity, memory, driver))
    if not found:
        raise no_gpu("the amdgpu driver shows none")
    return found


def can_run(gpu: Gpu, arch: str) -> bool:
    return arch == gpu.arch
