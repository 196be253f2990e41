"""The portable kernels' own source against the suite's references, on the model of a GPU in cpu_gpu/."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock
from kernel_builds import NATIVE

from gpuvendor.kernels.suite import registry
from gpuvendor.kernels.suite.conv.case import Conv
from gpuvendor.kernels.suite.indexing.case import Indexing
from gpuvendor.kernels.suite.sdpa.case import Sdpa

INSTRUCTIONS = ("mma", "mfma", "wmma")
MOST_WORK = 600_000  # about a second of a case
ENGINES = {
    "conv": {"implicit-gemm-matrix"},
    "sdpa": {"flash-head64", "flash-head128"},
    "indexing": {
        "gather16",
        "assign16",
        "accumulate16",
        "accumulate2",
        "accumulate-columns",
        "accumulate-buckets",
    },
}
# What the small fixed cases do not reach.
MORE = (
    *(
        Sdpa(operation=operation, batch=2, heads=2, **options)
        for operation in ("fwd", "bwd")
        for options in (
            {"kv_heads": 1, "head_size": 128, "causal": True, "queries": 161, "keys": 161},
            {"bias": "bias", "head_size": 72, "value_size": 24, "queries": 65, "keys": 131},
            {"bias": "sharedbias", "queries": 1, "keys": 131},
            {"padded": True, "empty": True, "logits": "neg", "queries": 131, "keys": 70, "lse_layout": "sbh"},
        )
    ),
    # So many tiles that k is not split, and its table of places is filled twice.
    Conv(operation="wgrad", batch=1, channels=1032, filters=1032, groups=129, size=(17, 17), window=(1, 1)),
    # What the later tiles rejected must outlast the sort's other passes.
    Indexing(operation="accumulate", pattern="outside", rows=(1 << 20) + 1, count=9000, width=1),
)


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cpu-gpu"
    tools = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    places = [f"-DNATIVE={NATIVE}", f"-DSITE={folder / 'site'}", f"-DPython_EXECUTABLE={sys.executable}"]
    tools["CXX"] = "g++"
    with FileLock(f"{folder}.lock"):
        source = Path(__file__).with_name("cpu_gpu")
        subprocess.run(["cmake", "-GNinja", "-S", source, "-B", folder, *places], env=tools, check=True)
        subprocess.run(["cmake", "--build", folder], env=tools, check=True)
    return folder / "site"


def python(package, *arguments, feed=""):
    path = os.pathsep.join([str(package), str(NATIVE.parents[2])])
    env = os.environ | {"PYTHONPATH": path, "OPENBLAS_NUM_THREADS": "1"}
    if package.name == "mma":  # which is built with AddressSanitizer
        runtimes = (subprocess.getoutput(f"g++ -print-file-name=lib{name}.so") for name in ("asan", "stdc++"))
        env |= {"LD_PRELOAD": " ".join(runtimes), "ASAN_OPTIONS": "detect_leaks=0"}
    command = [sys.executable, *arguments]
    return subprocess.run(command, input=feed, env=env, capture_output=True, text=True, check=False)


def check(package, names):
    """The engines that ran."""
    feed = "".join(json.dumps({"op": "check", "case": name}) + "\n" for name in names)
    result = python(package, "-m", "gpuvendor.kernels.suite.worker", feed=feed)
    replies = [json.loads(line) for line in result.stdout.splitlines()]
    assert result.returncode == 0, f"{names[len(replies)]}: {result.stderr}"
    by_name = dict(zip(names, replies, strict=True))
    assert {name: reply["detail"] for name, reply in by_name.items() if reply["status"] != "passed"} == {}
    return {reply["engine"] for reply in replies}


@pytest.mark.parametrize(
    ("family", "instruction"),
    [("indexing", "mma"), *((family, each) for family in ("conv", "sdpa") for each in INSTRUCTIONS)],
)
def test_the_kernels_are_right(site, family, instruction):
    small = {name: case for name, case in registry.SMOKE.items() if case.reference_work() <= MOST_WORK}
    cases = small | {case.id: case for case in MORE}
    names = [name for name, case in cases.items() if case.family == family]
    assert check(site / instruction, names) >= ENGINES[family]


MASKED_ROWS = """
import gpuvendor_kernels as kernels, numpy as np
from gpuvendor.kernels.suite.sdpa.case import Sdpa
from gpuvendor.kernels.suite.staged import Staged

def run(operation, inputs):
    staged = Staged(kernels, Sdpa(operation=operation, **shape))
    [found], fault = staged._run(inputs, [0])
    assert not fault
    return {name: values.astype(np.float64) for name, values in found.items()}

shape = dict(dtype="bf16", bias="bias", batch=1, heads=1, queries=40, keys=70)
case = Sdpa(operation="bwd", **shape)
inputs = case.inputs(case.generator())
lowest = -(2 - 2**-7) * 2.0**127
inputs["bias"][0, 0] = np.array([-np.inf, *np.geomspace(lowest, -1e9, 39)])[:, None]
forward = run("fwd", inputs)
assert not forward["out"][0, 0, 0].any()
assert np.abs(forward["out"][0, 0, 1:] - inputs["v"][0, 0].mean(0)).max() < 0.01
backward = run("bwd", inputs | forward)
assert all(np.abs(backward[name]).max() < 1e3 for name in ("dq", "dk", "dv"))
"""


def test_a_row_that_a_bias_masks_whole_stays_finite(site):
    """A finite mask gives the mean of v, as fp32 arithmetic does, and minus infinity gives zeros."""
    result = python(site / "mma", "-c", MASKED_ROWS)
    assert result.returncode == 0, result.stderr
