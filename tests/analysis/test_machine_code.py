"""Kernels in what nvcc and ROCm's clang really build."""

import re
import shutil
import sys
from collections import Counter
from pathlib import Path

import pytest

from gpuvendor.analysis.machine_code import cuda, is_binary, read_kernels, sass
from gpuvendor.errors import Unreadable
from gpuvendor.report import kernels as kernel_words
from gpuvendor.system.tools import BinaryTools
from gpuvendor.toolchains import BACKENDS
from gpuvendor.verdict import static
from gpuvendor.verdict.model import Access
from gpuvendor.verdict.plan import Rules
from gpuvendor.verdict.results import Artifacts, Kernel

SOURCE = """
#ifdef __HIP__
#include <hip/hip_runtime.h>
#endif
__device__ __noinline__ float helper(float x) { return x * (3 + 2 * NEW); }
__global__ void calls(float* p) { p[0] = helper(p[1]); }
namespace CUB_NAMESPACE { namespace {
template <class T> __global__ void flip(T* p) {
  __shared__ T tile[256];
  tile[threadIdx.x] = p[threadIdx.x];
  __syncthreads();
  p[threadIdx.x] = tile[255 - threadIdx.x];
}
} }
void launch(float* p) { CUB_NAMESPACE::flip<<<1, 256>>>(p); }
"""
OTHER = """
#ifdef __HIP__
#include <hip/hip_runtime.h>
#endif
__global__ void same(float* p) { p[threadIdx.x] = 1; }
extern "C" __global__ void count(int* p) {
#if NEW
  int bins[64] = {};
  for (int i = 0; i < p[0]; i++) bins[p[i] & 63]++;
  p[0] = bins[p[1] & 63];
#endif
}
__global__ void copy(const float4* from, float4* to) {
#if NEW
  for (int i = 0; i < 4; i++) ((float*)to)[threadIdx.x + 99 * i] = ((const float*)from)[threadIdx.x + 99 * i];
#else
  to[threadIdx.x] = from[threadIdx.x];
#endif
}
int main() {}
"""
MATRIX = """
#include <cuda_pipeline_primitives.h>
#include <mma.h>
using namespace nvcuda::wmma;
__global__ void multiply(const half* from, const char* bytes, float* to) {
  __shared__ alignas(16) half tile[256];
  __pipeline_memcpy_async(tile + 8 * threadIdx.x, from + 8 * threadIdx.x, 16);
  __pipeline_commit();
  __pipeline_wait_prior(0);
  fragment<matrix_a, 16, 16, 16, half, row_major> a;
  fragment<matrix_b, 16, 16, 16, half, col_major> b;
  fragment<accumulator, 16, 16, 16, float> c;
  fill_fragment(c, bytes[threadIdx.x]);
  load_matrix_sync(a, tile, 16);
  load_matrix_sync(b, from, 16);
  mma_sync(c, a, b, c);
  store_matrix_sync(to, c, 16, mem_row_major);
}
"""
FLIP = "(anonymous namespace)::flip<float>(float*)"
ARCHS = {"cuda": ["sm_80", "sm_90a"], "rocm": ["gfx90a", "gfx942", "gfx1100"]}


@pytest.fixture(scope="module")
def cuda_tools(cuobjdump):
    return BinaryTools(cuobjdump, BACKENDS["cuda"].binary_tools(None).disassembler)


@pytest.fixture(scope="module", params=["cuda", "rocm"])
def built(request, tmp_path_factory, run):
    """One binary of two source files at an old and a new pin, each in a folder of its own."""
    backend = request.param
    if backend == "cuda":
        tool = request.getfixturevalue("cuda_tools")
        command = ["nvcc", *(f"-gencode=arch=compute_{arch[3:]},code={arch}" for arch in ARCHS["cuda"])]
    else:
        tool = BACKENDS["rocm"].binary_tools(Path(request.getfixturevalue("hip")[1].partition("=")[2]))
        targets = [f"--offload-arch={arch}" for arch in ARCHS["rocm"]]
        command = [*request.getfixturevalue("hip"), *targets, "-O2", "-fPIC", "-shared", "-x", "hip"]
    binaries = []
    for new in (0, 1):
        folder = tmp_path_factory.mktemp(backend)
        (folder / "a.cu").write_text(SOURCE)
        (folder / "b.cu").write_text(OTHER)
        flags = [f"-DNEW={new}", f"-DCUB_NAMESPACE=CUB_30000{new}_SM_900"]
        run(*command, *flags, folder / "a.cu", folder / "b.cu", "-o", "built", cwd=folder)
        binaries.append(folder / "built")
    return backend, tool, binaries


def spills(old, new):
    found = static.spills(static.compare("target", old, new), Rules({}, 0), has_gpu=True)
    return {spill.case: spill.facts for spill in found}


def test_what_changed(built):
    backend, tool, binaries = built
    old, new = (Artifacts(kernels=read_kernels([path], backend, tool)) for path in binaries)
    change = static.compare("target", old, new)
    kernels = {(re.sub(r"^copy.*", "copy", kernel.name), kernel.arch): kernel for kernel in change.kernels}
    names = ("calls(float*)", "copy", "count", "same(float*)", FLIP)
    assert kernels.keys() == {(name, arch) for name in names for arch in ARCHS[backend]}
    assert all(kernel.old and kernel.new for kernel in change.kernels)
    for arch in ARCHS[backend]:
        assert kernels["same(float*)", arch].identical
        assert not kernels["calls(float*)", arch].identical  # only the function that it calls changed
        assert kernels[FLIP, arch].new.shared >= 1024
        assert kernels[FLIP, arch].new.registers > 0
        assert kernels["count", arch].new.spill >= 256
        assert kernels["count", arch].new.instructions.count > kernels["count", arch].old.instructions.count
        assert kernel_words.losses(kernels["copy", arch]) == [
            f"narrower {kind}: 1 of 128 bits -> 4 of 32 bits" for kind in ("loads", "stores")
        ]
    assert spills(old, new).keys() == {f"spill/{arch}/count" for arch in ARCHS[backend]}
    assert spills(new, old) == {}


def test_only_a_kernel_without_a_body_is_empty(cuda_tools, run, tmp_path):
    (tmp_path / "k.cu").write_text(
        "__device__ int total;\n"
        "__global__ void nothing() {}\n"
        "__global__ void counts() { atomicAdd(&total, 1); }\n"
        "__global__ void traps() { __trap(); }\n"
    )
    archs = ("75", "80", "90", "100", "120")
    run(
        "nvcc",
        "-c",
        *(f"-gencode=arch=compute_{arch},code=sm_{arch}" for arch in archs),
        "k.cu",
        cwd=tmp_path,
    )
    kernels = read_kernels([tmp_path / "k.o"], "cuda", cuda_tools)
    assert len(kernels) == 3 * len(archs)
    assert [kernel.name for kernel in kernels if kernel.is_empty] == ["nothing()"] * len(archs)


@pytest.mark.parametrize("arch", ["sm_80", "sm_120"])
def test_one_instruction_of_each_form_tells_what_a_whole_disassembly_does(tmp_path, run, cuda_tools, arch):
    (tmp_path / "m.cu").write_text(MATRIX)
    run("nvcc", f"-arch={arch}", "-cubin", "m.cu", cwd=tmp_path)
    listing = run(cuda_tools.disassembler, "-c", "m.cubin", cwd=tmp_path)
    whole = sass.summary(Counter(re.findall(r"/\*[0-9a-f]{4}\*/\s+(?:@\S+\s+)?([\w.]+)", listing)))
    [code] = cuda.kernels_in((tmp_path / "m.cubin").read_bytes()).values()
    [counts] = sass.mnemonics([code.text], arch, cuda_tools.disassembler)
    assert sass.summary(counts) == whole
    assert (whole.matrix, whole.asynchronous_copies) == (2, 1)
    assert Access("loads", 8, 1) in whole.accesses


def test_a_copy_and_a_host_binary_add_nothing(built):
    backend, tool, (binary, _) = built
    alone = read_kernels([binary], backend, tool)
    assert read_kernels([binary, Path(sys.executable), binary], backend, tool) == alone


def test_a_damaged_binary_is_unreadable(built, tmp_path):
    backend, tool, (binary, _) = built
    (tmp_path / "cut").write_bytes(binary.read_bytes()[:5000])
    with pytest.raises(Unreadable, match=r"^cut: "):
        read_kernels([tmp_path / "cut"], backend, tool)


def test_cuda_agrees_with_ptxas(tmp_path, run, cuda_tools):
    (tmp_path / "b.cu").write_text(OTHER)
    log = run("nvcc", "-arch=sm_80", "-DNEW=1", "-Xptxas=-v", "-c", "b.cu", cwd=tmp_path)
    stated = log.partition("Function properties for count")[2].partition("Compil")[0]
    _, count, _ = read_kernels([tmp_path / "b.o"], "cuda", cuda_tools)
    assert count.spill >= 256
    assert f"Used {count.registers} registers" in stated
    assert f" {count.spill} bytes stack frame" in stated
    with pytest.raises(Unreadable, match="needs cuobjdump"):
        read_kernels([tmp_path / "b.o"], "cuda", BinaryTools())


@pytest.mark.parametrize(("flag", "cause"), [("-arch=compute_90", "PTX but no"), ("-rdc=true", "linked")])
def test_cuda_with_no_final_code_is_unreadable(tmp_path, run, cuda_tools, flag, cause):
    (tmp_path / "b.cu").write_text(OTHER)
    run("nvcc", flag, "-c", "b.cu", cwd=tmp_path)
    with pytest.raises(Unreadable, match=cause):
        read_kernels([tmp_path / "b.o"], "cuda", cuda_tools)


@pytest.mark.parametrize(("flag", "cause"), [("--offload-compress", "compressed"), ("-fgpu-rdc", "linked")])
def test_rocm_with_hidden_code_is_unreadable(tmp_path, run, hip, flag, cause):
    (tmp_path / "b.hip").write_text(OTHER)
    run(*hip, "--offload-arch=gfx90a", flag, "-c", "b.hip", cwd=tmp_path)
    with pytest.raises(Unreadable, match=cause):
        read_kernels([tmp_path / "b.o"], "rocm", BinaryTools())


def test_is_binary(tmp_path):
    shutil.copy(sys.executable, tmp_path / "program")
    (tmp_path / "link").symlink_to("program")
    (tmp_path / "script").write_text("#!/bin/sh\n")
    assert [path.name for path in (*tmp_path.iterdir(), tmp_path) if is_binary(path)] == ["program"]


def test_an_unread_side_is_not_taken_for_an_empty_one():
    spilling = Artifacts(kernels=(Kernel("k", "sm_90", 8, 16, 0, "code"),))
    change = static.compare("target", Artifacts(unread="no cuobjdump"), spilling)
    assert (change.kernels, change.unread) == ((), "no cuobjdump")
    assert spills(Artifacts(), spilling) == {"spill/sm_90/k": {"old": None, "new": 16}}
