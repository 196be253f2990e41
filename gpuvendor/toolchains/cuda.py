"""The CUDA toolkit and NVIDIA GPUs."""

import functools
import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

from gpuvendor.config.settings import Cell
from gpuvendor.errors import Failure, NotUpstream
from gpuvendor.system import process
from gpuvendor.toolchains import cuda_wheels, host
from gpuvendor.toolchains.base import (
    Fetchable,
    Gpu,
    Missing,
    Program,
    Toolchain,
    flags,
    program,
    visible_gpus,
)

DEFAULT_RELEASE = "13.0"
DEFAULT_ARCH = "sm_90"
_FIRST_WITH_WHEELS = 13


def _release(nvcc: Program) -> str:
    return found[1] if (found := re.search(r"release (\d+\.\d+)", nvcc.version)) else ""


def _installed(release: str | None) -> Program | None:
    homes = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH")]
    names = [os.environ.get("CUDACXX"), *(f"{home}/bin/nvcc" for home in homes if home), "nvcc"]
    names += [f"/usr/local/cuda{suffix}/bin/nvcc" for suffix in ("", f"-{release}")]
    found = filter(None, map(program, filter(None, names)))
    return next((nvcc for nvcc in found if _release(nvcc) and release in (None, _release(nvcc))), None)


def _from_wheels(release: str, fetch: bool) -> Program:
    absent = Missing(f"CUDA {release} is not installed, and has no wheels", "Install it, and set CUDA_HOME.")
    if int(release.split(".")[0]) < _FIRST_WITH_WHEELS:
        raise absent
    if not fetch and not cuda_wheels.cached(cuda_wheels.TOOLKIT, release):
        raise Fetchable(
            f"CUDA {release} is not installed", "Nothing to do: the first build fetches it as wheels."
        )
    try:
        nvcc = program(str(cuda_wheels.fetch(cuda_wheels.TOOLKIT, release) / "bin/nvcc"))
    except NotUpstream:
        raise absent from None
    if not nvcc:
        raise Missing(
            f"the nvcc of CUDA {release}'s wheels does not run here", "Install a toolkit, and set CUDA_HOME."
        )
    return nvcc


@functools.cache
def _root(nvcc: str) -> Path:
    """The nvcc on PATH may be a script, far from its toolkit."""
    steps = process.capture([nvcc, "--dryrun", "-E", "-x", "cu", os.devnull], timeout=60)
    top = re.search(r"(?m)^#\$ TOP=(.+)$", steps.err)
    return Path(top[1]).resolve() if top else Path(nvcc).resolve().parent.parent


def _default_arch() -> str:
    try:
        return gpus()[0].arch
    except Missing:
        return DEFAULT_ARCH


def _through_nvcc(flag: str) -> str:
    """A host compiler's flag as nvcc takes it. nvcc splits at commas, and a shell would eat an escape."""
    if flag.startswith("-std="):
        return flag.replace("gnu++", "c++")
    if flag.startswith("-Wl,"):
        return f"-Xlinker={flag[4:]}"
    first, *more = flag.split(",")
    if option := {"-Wp": "-Xpreprocessor", "-Wa": "-Xassembler"}.get(first):
        return "-Xcompiler=" + ",".join(f"{option},{each}" for each in more)
    if first.startswith("-f"):  # a list, such as the sanitizers, adds up when it is given one by one
        return "-Xcompiler=" + ",".join([first, *(f"{first.partition('=')[0]}={each}" for each in more)])
    return flag if re.match("-[DIU]", flag) else f"-Xcompiler={flag}"


def find(cell: Cell, *, fetch: bool = True) -> Toolchain:
    base, cxx = host.find(cell), host.compiler(cell)
    nvcc = _installed(cell.cuda) or _from_wheels(cell.cuda or DEFAULT_RELEASE, fetch)
    root, arch = _root(nvcc.path), cell.arch or (_default_arch(),)
    numbers = ";".join(name.removeprefix("sm_") for name in arch)
    for_nvcc = list(map(_through_nvcc, cell.flags))
    env = {"CUDACXX": nvcc.path, "CUDA_HOME": str(root), "CUDAARCHS": numbers, **flags("CUDAFLAGS", for_nvcc)}
    # CMake links a CUDA program with the host compiler, and without CUDAFLAGS.
    env |= flags("LDFLAGS", [flag for flag in cell.flags if re.match("-Wl,|-fsanitize|-stdlib=", flag)])
    defines = {
        "CMAKE_CUDA_COMPILER": nvcc.path,
        "CUDAToolkit_ROOT": str(root),
        "CMAKE_CUDA_ARCHITECTURES": numbers,
    }
    if cell.cxx:
        env |= {"CUDAHOSTCXX": cxx.path, "NVCC_CCBIN": cxx.path}
        defines["CMAKE_CUDA_HOST_COMPILER"] = cxx.path
    versions = {"cuda": nvcc.version.rpartition(" V")[2], **base.versions, "arch": " ".join(arch)}
    identity = (*base.identity, nvcc.identity, str(root), numbers)
    return Toolchain("cuda", versions, identity, base.env | env, base.defines | defines, arch, root)


def gpus() -> list[Gpu]:
    return visible_gpus("cuda")


def can_run(gpu: Gpu, arch: str) -> bool:
    """A plain architecture comes with PTX, which any later GPU can compile."""
    built, present = (int(re.sub(r"\D", "", name)) for name in (arch, gpu.arch))
    return built == present or (built < present and arch[-1].isdigit())


def cuobjdump(toolchain: Toolchain) -> Path | None:
    if found := shutil.which("cuobjdump", path=process.search_path("PATH", f"{toolchain.root}/bin")):
        return Path(found)
    with suppress(Failure):
        return cuda_wheels.installed("nvidia-cuda-cuobjdump", "cuobjdump") or (
            cuda_wheels.fetch(["nvidia-cuda-cuobjdump"], "13") / "bin/cuobjdump"
        )
    return None


def cudnn_needs(major: str, pinned: list[str]) -> list[Path]:
    """The folders of the libraries that cuDNN opens at run time, where no pin supplies them."""
    folders = []
    for library, wheel in (("libcublasLt", "nvidia-cublas"), ("libnvrtc", "nvidia-cuda-nvrtc")):
        file, nvcc = f"{library}.so.{major}", _installed(None)
        if file in pinned:
            continue
        found = next(_root(nvcc.path).glob(f"lib64/{file}"), None) if nvcc else None
        old_wheel = f"{wheel}-cu{major}"
        found = found or cuda_wheels.installed(wheel, file) or cuda_wheels.installed(old_wheel, file)
        name = old_wheel if int(major) < _FIRST_WITH_WHEELS else wheel
        folders.append(found.parent if found else cuda_wheels.fetch([name], major) / "lib")
    return folders
