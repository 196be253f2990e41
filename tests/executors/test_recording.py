"""The real recorder and compilers, on a stand-in for the GPU. `benchmarks/own_kernels.py` uses a real one."""

import shutil
from importlib.metadata import distribution
from pathlib import Path

import pytest

from gpuvendor.config.settings import Cell
from gpuvendor.system.places import HERE
from gpuvendor.toolchains import BACKENDS, Missing, cuda, cuda_recorder
from tests.support import Upstream

STAND_IN = Path(__file__).with_name("stand_in_gpu")
KERNELS = """#include "lib.h"
extern "C" __global__ void move(const Word* from, Word* to) {
  for (int i = 0; i < 16 / sizeof(Word); i++) to[threadIdx.x + 99 * i] = from[threadIdx.x + 99 * i];
}
extern "C" __global__ void debug_dump(float* to) { *to = MARK; }
"""
MAIN = """#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include "gpu.h"
#include "lib.h"
int cuInit(unsigned flags);
int main(void) {
  if (getenv("CUDA_INJECTION64_PATH")) fputs("recorded\\n", fopen(getenv("RUNS"), "a"));
  fflush(NULL);
  cuInit(0);
  gpu_load("kernels.cubin");
  gpu_allocate(1, 1 << 28);
  gpu_allocate(1, 0);
  gpu_allocate(2, BYTES);
  for (int i = 0; i < 2000; i++) gpu_launch("move", 8, NANOSECONDS);
  gpu_synchronize();
  _exit(0);
}
"""


def header(word="short", mark=1, nanoseconds=50_000, octets="1 << 28"):
    defines = {"Word": word, "MARK": mark, "NANOSECONDS": nanoseconds, "BYTES": octets}
    return {"lib.h": "".join(f"#define {name} {value}\n" for name, value in defines.items())}


@pytest.fixture(scope="module")
def headers(run):
    """The flags for CUPTI's headers, and the toolkit's that they include."""
    run("nvcc", "--version", cwd=STAND_IN)
    cupti = distribution("nvidia-cuda-cupti").locate_file("nvidia/cu13/include")
    return [f"-I{cupti}", f"-I{cuda._root(shutil.which('nvcc'))}/include"]


@pytest.fixture(scope="module")
def toolkit(tmp_path_factory, run, headers):
    root = tmp_path_factory.mktemp("toolkit")
    (root / "lib64").mkdir()
    shared = ("cc", "-shared", "-fPIC", *headers)
    run(*shared, STAND_IN / "driver.c", "-o", "lib64/libcuda.so.1", "-Wl,-soname,libcuda.so.1", cwd=root)
    run(*shared, STAND_IN / "cupti.c", "lib64/libcuda.so.1", "-o", "lib64/libcupti.so.13", cwd=root)
    (root / "nvcc").write_text(
        f'#!/bin/sh\n[ "$1" = --dryrun ] && echo \'#$ TOP={root}\' >&2 || exec {shutil.which("nvcc")} "$@"\n'
    )
    (root / "nvcc").chmod(0o755)
    return root


@pytest.fixture
def app(project, tmp_path, toolkit, monkeypatch):
    monkeypatch.setenv("CUDACXX", str(toolkit / "nvcc"))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(toolkit / "lib64"))
    monkeypatch.setenv("RUNS", str(tmp_path / "runs"))
    upstream = Upstream(tmp_path / "lib")
    upstream.release("v1.0", header())
    upstream.release("v1.1", header(mark="(2 - 1)"))
    upstream.release("v1.2", header(word="char", nanoseconds=70_000, octets="1 << 29"))
    upstream.release("v1.3", header(mark=2))
    project.write({"kernels.cu": KERNELS, "main.c": MAIN})
    project.manifest("lib", {"git": upstream.url}, upstream.pin("v1.0"), "copy")

    def settle(smoke="./app", backend="cuda", **more):
        build = (
            "$CUDACXX -cubin -arch=sm_90 -Ithird_party/lib kernels.cu && "
            f"cc -Ithird_party/lib -I{STAND_IN} main.c {toolkit}/lib64/libcuda.so.1 -o app"
        )
        target = {"uses": ["lib"], "build": {"run": build}, "smoke": {"run": smoke}, **more}
        project.settings({"app": target}, matrix={"gpu": {"backend": backend}})
        project.commit()

    project.settle = settle
    settle()
    project.run("sync")
    project.commit()
    return project


def codes(done, status):
    return {(finding["case"], finding["code"]) for finding in done.findings(status)}


def test_a_slower_kernel_is_named_with_its_cause_also_from_a_bundle(app, tmp_path, toolkit):
    built = app.run("compare", "lib", "v1.0", "v1.2", "--require", "build").out
    assert "The project has 2 kernels: 1 changed, and no launch was recorded." in built
    assert "narrower loads: 8 of 16 bits -> 16 of 8 bits" in built

    app.run("bundle", "pack", "lib", "v1.0", "v1.2", "-o", tmp_path / "bundle")
    bare = {"CUDACXX": "false", "CC": "false", "GPUVENDOR_CACHE_DIR": str(tmp_path / "other")}
    done = app.run("bundle", "run", tmp_path / "bundle", "--json", code=1, env=bare)
    found = {finding["case"]: finding for finding in done.findings("regressed")}
    assert found.keys() == {"kernel/move", "memory/peak"}
    assert found["kernel/move"]["measure"]["ratio"] == pytest.approx(1.4)
    assert found["kernel/move"]["measure"]["old"] == pytest.approx(2000 * 50e-6)
    assert "narrower loads: 8 of 16 bits -> 16 of 8 bits" in found["kernel/move"]["detail"]
    assert (found["memory/peak"]["measure"]["old"], found["memory/peak"]["measure"]["new"]) == (
        1 << 28,
        1 << 29,
    )


def test_the_same_kernels_cost_one_run_a_side_and_a_record_with_a_gap_is_no_proof(app, tmp_path):
    said = app.run("compare", "lib", "v1.0", "v1.1").out
    assert "none changed. Of all the kernels that ran, 1 was the same at both pins." in said
    assert (tmp_path / "runs").read_text().split() == ["recorded"] * 2

    for smoke, cause in (
        ("./app && env -u CUDA_INJECTION64_PATH ./app", "variable"),
        ("HAS_OWN_PROFILER=1 ./app", "error"),
    ):
        app.settle(smoke)
        done = app.run("compare", "lib", "v1.0", "v1.1", "--json", code=3)
        assert [finding["facts"]["cause"] for finding in done.findings("not-run", "perf")] == [cause]


def test_a_changed_kernel_must_run_even_where_nothing_is_timed(app, tmp_path):
    app.settle(perf=False)
    done = app.run("compare", "lib", "v1.0", "v1.3", "--json", code=3)
    assert codes(done, "undecided") == {("kernel/debug_dump", "kernel-not-launched")}
    assert (tmp_path / "runs").read_text().split() == ["recorded"]


def test_kernels_are_recorded_though_make_has_the_smoke_run_s_stamp(app):
    app.write({"Makefile": "stamp:\n\t./app && touch $@\n"})
    app.settle("make stamp")
    done = app.run("compare", "lib", "v1.0", "v1.2", "--json", code=1)
    assert done.cases("regressed") == ["kernel/move", "memory/peak"]


def test_a_kernel_from_a_pin_s_static_library_need_not_run(app, tmp_path, run, toolkit):
    upstream = Upstream(tmp_path / "prebuilt")
    for number in (0, 1):
        (tmp_path / "k.cu").write_text(f"__global__ void theirs(int* to) {{ *to = {number}; }}\n")
        run("nvcc", "-lib", "-arch=sm_90", "k.cu", "-o", "libk.a", cwd=tmp_path)
        upstream.release(
            f"v1.{number}", {"libk.a": (tmp_path / "libk.a").read_bytes(), **header(mark=number)}
        )
    app.manifest("prebuilt", {"git": upstream.url}, upstream.pin("v1.0"), "cache")
    build = (
        "$CUDACXX -cubin -arch=sm_90 -Ithird_party/prebuilt kernels.cu && "
        f"$CUDACXX -Ithird_party/prebuilt -I{STAND_IN} main.c -L{toolkit}/lib64 -l:libcuda.so.1 -o app "
        "-Xlinker --whole-archive,third_party/prebuilt/libk.a,--no-whole-archive"
    )
    app.settle(uses=["prebuilt"], build={"run": build}, perf=False)
    done = app.run("compare", "prebuilt", "v1.0", "v1.1", "--json", code=3)
    [compared] = done.json["cells"][0]["builds"]
    assert [kernel["name"] for kernel in compared["kernels"] if not kernel["identical"]] == [
        "debug_dump",
        "theirs(int*)",
    ]
    assert codes(done, "undecided") == {("kernel/debug_dump", "kernel-not-launched")}


def test_tests_that_use_the_gpu_are_timed_in_a_host_cell_too(app):
    app.settle(backend="host")
    done = app.run("compare", "lib", "v1.0", "v1.2", "--json", code=1)
    assert done.cases("regressed") == ["kernel/move", "memory/peak"]
    assert done.json["cells"][0]["gpu"] == "Stand-in (sm_90)"


def test_the_recorder_declares_its_records_as_cupti_does(run, headers, tmp_path):
    fields = {
        ("KernelRecord", "CUpti_ActivityKernel9"): "start end name grid=gridX block=blockX "
        "static_shared=staticSharedMemory dynamic_shared=dynamicSharedMemory",
        ("TransferRecord", "CUpti_ActivityMemcpy6"): "direction=copyKind bytes start end",
        ("TransferRecord", "CUpti_ActivityMemset4"): "bytes start end",
    }
    claims = [
        "RECORD_COPY == (int)CUPTI_ACTIVITY_KIND_MEMCPY && RECORD_FILL == (int)CUPTI_ACTIVITY_KIND_MEMSET",
        "DEVICE_TO_DEVICE == (int)CUPTI_ACTIVITY_MEMCPY_KIND_DTOD",
        "MANAGED == (int)CUPTI_ACTIVITY_MEMORY_KIND_MANAGED",
        "DOMAIN_RUNTIME == (int)CUPTI_CB_DOMAIN_RUNTIME_API",
        "offsetof(CUpti_ActivityKernel9, name) == offsetof(CUpti_ActivityKernel10, name)",
    ]
    for (ours, theirs), names in fields.items():
        for own, _, other in (name.partition("=") for name in names.split()):
            claims.append(f"offsetof({ours}, {own}) == offsetof({theirs}, {other or own})")
    checks = "".join(f'_Static_assert({claim}, "{claim}");\n' for claim in claims)
    (tmp_path / "check.c").write_text(
        f'#include "{cuda_recorder.SOURCE}"\n#include <cupti_activity.h>\n{checks}'
    )
    assert run("cc", "-fsyntax-only", *headers, "check.c", cwd=tmp_path) == ""


def test_rocm_has_no_recorder():
    with pytest.raises(Missing, match="cannot record launches on rocm"):
        BACKENDS["rocm"].recorder(Cell(backend="rocm"), HERE)
