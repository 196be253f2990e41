"""Notes on a GPU that is busy or throttled: from answers in nvidia-smi's form, and on a real one."""

import importlib.util
import re
import subprocess
import sys

import pytest

from gpuvendor.toolchains import Gpu, cuda_watch
from tests.support import APP, BENCH, has_gpu

GPU = Gpu("a test's GPU", "sm_90", "GPU-0", 0, "CUDA 13.0")
UNSEEN = "nvidia-smi gave no count of throttling, so any during the timing was not seen"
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


@pytest.fixture
def answers(tmp_path, monkeypatch):
    """An nvidia-smi that gives these answers in turn, and fails where one is empty."""
    script, queue = tmp_path / "nvidia-smi", tmp_path / "answers"
    script.write_text(f"#!/bin/sh\nread -r line < '{queue}'\nsed -i 1d '{queue}'\necho \"${{line:?}}\"\n")
    script.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    monkeypatch.setattr(cuda_watch, "_LOAD_SECONDS", 0)
    return lambda lines: queue.write_text("".join(f"{line}\n" for line in lines))


@pytest.mark.parametrize(
    ("lines", "notes"),
    [
        (["0"], []),
        (["100", "0"], []),
        (["100", "97"], ["other work kept the GPU 97% busy now"]),
        (["[N/A]"], ["nvidia-smi gave no load, so other work on the GPU was not looked for"]),
    ],
)
def test_only_a_load_that_lasts_is_other_work(answers, lines, notes):
    answers(lines)
    assert cuda_watch.busy(GPU, "now") == notes


@pytest.mark.parametrize(
    ("lines", "starts"),
    [
        (["639968, 0, 0, 0", "5131183, 0, 0, 0"], ["the GPU was throttled by its power cap for 4.5 of the"]),
        (["5131183, 0, 0, 0", "5131183, 0, 0, 0"], []),
        (["0, 0, 0, [N/A]", "900, 2000000, 0, [N/A]"], ["the GPU was throttled by heat for 2.0 of the"]),
        (["", "", "0x0000000000000001"], [UNSEEN]),
        (["", "", "0x0000000000000020"], ["the GPU was throttled by heat when the timing of app", UNSEEN]),
    ],
)
def test_throttling_counts_though_it_has_ended(answers, lines, starts):
    answers(lines)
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
