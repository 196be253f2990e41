"""Notes on a GPU that is busy or throttled: from a stand-in for NVML's library, and on a real one."""

import ctypes
import importlib.util
import re
import subprocess
import sys

import pynvml
import pytest

from gpuvendor.toolchains import Gpu, cuda_watch
from tests.support import APP, BENCH, has_gpu

GPU = Gpu("a test's GPU", "sm_90", "GPU-0", 0, "CUDA 13.0")
UNSEEN = "the driver does not count all throttling, so some may have gone unnoticed"
NO_LOAD = "the driver reports no load, so other work on the GPU would go unnoticed"
PRODUCTS = """
import sys, time, torch
a = torch.randn(8192, 8192, device="cuda", dtype=torch.bfloat16)
(a @ a).sum().item()
print(flush=True)
end = time.monotonic() + float(sys.argv[1])
while time.monotonic() < end:
    sum(a @ a for _ in range(20)).sum().item()
"""
needs_gpu = pytest.mark.skipif(
    not (has_gpu() and importlib.util.find_spec("torch")), reason="needs a GPU and PyTorch"
)


# NVML's C interface. Each reading is the next number in $READINGS, and a negative one is NOT_SUPPORTED.
LIBRARY = """
#include <stdlib.h>
#include <string.h>
struct field { unsigned id, scope; long long time, latency; int type, status; long long value; };
static long long next(void) {
  char* rest;
  long long value = strtoll(getenv("READINGS"), &rest, 0);
  setenv("READINGS", rest, 1);
  return value;
}
int nvmlInitWithFlags(unsigned flags) { return 0; }
int nvmlSystemGetDriverVersion(char* text, unsigned size) { strcpy(text, "580.1"); return 0; }
int nvmlDeviceGetHandleByUUID(const char* uuid, void** device) { return strcmp(uuid, "GPU-0") ? 6 : 0; }
int nvmlDeviceGetUtilizationRates(void* device, int* load) { return (*load = next()) < 0 ? 3 : 0; }
int nvmlDeviceGetCurrentClocksEventReasons(void* device, long long* flags) { *flags = next(); return 0; }
int nvmlDeviceGetFieldValues(void* device, int count, struct field* fields) {
  for (int i = 0; i < count; ++i) fields[i].status = (fields[i].value = next()) < 0 ? 3 : 0;
  return 0;
}
"""


@pytest.fixture(scope="module")
def library(run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("nvml")
    (folder / "nvml.c").write_text(LIBRARY)
    run("cc", "-shared", "-fPIC", "nvml.c", "-o", "nvml.so", cwd=folder)
    return ctypes.CDLL(folder / "nvml.so")


@pytest.fixture
def readings(library, monkeypatch):
    monkeypatch.setattr(pynvml, "nvmlLib", library)
    monkeypatch.setattr(pynvml, "_nvmlGetFunctionPointer_cache", {})
    monkeypatch.setattr(cuda_watch, "_LOAD_SECONDS", 0)
    return lambda numbers: monkeypatch.setenv("READINGS", numbers)


@pytest.mark.parametrize(
    ("numbers", "notes"),
    [("0", []), ("100 0", []), ("100 97", ["other work kept the GPU 97% busy now"]), ("-1", [NO_LOAD])],
)
def test_only_a_load_that_lasts_is_other_work(readings, numbers, notes):
    readings(numbers)
    assert cuda_watch.busy(GPU, "now") == notes


def test_a_gpu_that_nvml_does_not_know_only_loses_detail(readings):
    unknown = GPU._replace(uuid="GPU-1")
    with cuda_watch.throttling(unknown, "app", notes := cuda_watch.busy(unknown, "now")):
        assert cuda_watch.driver(unknown) == "580.1 (CUDA 13.0)"
    assert notes == [NO_LOAD, UNSEEN]


@pytest.mark.parametrize(
    ("numbers", "starts"),
    [
        ("639968000 0 0 0  5131183000 0 0 0", ["the GPU was throttled by its power cap for 4.5 of the"]),
        ("5131183000 0 0 0  5131183000 0 0 0", []),
        ("0 0 0 -1  900000 2000000000 0 -1", ["the GPU was throttled by heat for 2.0 of the"]),
        ("-1 " * 8 + "0x1", [UNSEEN]),
        ("-1 " * 8 + "0x20", ["the GPU was throttled by heat when the timing of app", UNSEEN]),
        ("0 -1 -1 -1 " * 2 + "0x24", ["the GPU was throttled by heat when the timing of app", UNSEEN]),
    ],
)
def test_throttling_counts_though_it_has_ended(readings, numbers, starts):
    readings(numbers)
    with cuda_watch.throttling(GPU, "app", notes := []):
        pass
    assert [note[: len(start)] for note, start in zip(notes, starts, strict=True)] == starts


def notes_of_bench(app, perf):
    app.settings({"app": APP | {"perf": {"run": perf}}}, matrix={"gpu": {"backend": "cuda"}})
    return "\n".join(app.run("bench", "--json").json["cells"][0]["notes"])


@needs_gpu
def test_another_program_on_the_gpu_is_noted(app):
    with subprocess.Popen([sys.executable, "-c", PRODUCTS, "120"], stdout=subprocess.PIPE) as neighbour:
        try:
            neighbour.stdout.readline()
            notes = notes_of_bench(app, BENCH)
        finally:
            neighbour.kill()
    assert re.findall(r"other work kept the GPU \d+% busy (\w+)", notes) == ["before", "after"]


@needs_gpu
def test_a_benchmark_that_reaches_the_power_cap_is_noted(app, tmp_path):
    app.write({"products.py": PRODUCTS})
    flags = tmp_path / "flags"
    watch = f"nvidia-smi --query-gpu=clocks_throttle_reasons.sw_power_cap --format=csv -lms 200 >> '{flags}'"
    notes = notes_of_bench(app, f"{watch} &\n'{sys.executable}' products.py 2\nsleep 1\n{BENCH}")
    if flags.read_text().splitlines().count("Active") < 3 or UNSEEN in notes:
        pytest.skip("this GPU stayed under its power cap, or its driver keeps no count")
    assert "throttled by its power cap for" in notes
