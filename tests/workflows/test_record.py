"""`record`. The tests that run PyTorch skip without it."""

import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from gpuvendor.checks import workload
from gpuvendor.kernels.suite import registry
from gpuvendor.workflows import recording
from gpuvendor.workflows.recording import calls

MODEL = Path(__file__).parents[2] / "examples/small_model.py"
TORCH_PYTHON = os.environ.get("GPUVENDOR_TEST_TORCH_PYTHON") or (
    importlib.util.find_spec("torch") and sys.executable
)


def record(folder, *program, **env):
    argv = [sys.executable, "-m", "gpuvendor", "record", "-o", "mine.yaml", "--", *map(str, program)]
    return subprocess.run(argv, cwd=folder, env=os.environ | env, capture_output=True, text=True, check=False)


@pytest.mark.skipif(not TORCH_PYTHON, reason="PyTorch is not installed")
def test_a_pytorch_model(tmp_path):
    done = record(tmp_path, TORCH_PYTHON, MODEL)
    assert done.returncode == 0, done.stderr
    loaded = workload.load(tmp_path, ["mine.yaml"], registry.FAMILIES)
    cases = [registry.find(name) for name in loaded]
    assert {case.operation for case in cases} >= {"fwd", "dgrad", "wgrad", "bwd", "gather", "accumulate"}
    assert {(case.keys, case.layout, case.causal) for case in cases if case.family == "sdpa"} == {
        (100, "bsh8d", True)
    }
    assert loaded["indexing/gather-bf16/rows=1000,count=288,width=256"] == 3


def test_a_program_runs_as_it_would_and_one_with_no_calls_writes_nothing(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('its own start-up')")
    done = record(tmp_path, sys.executable, "-c", "print('ran')", PYTHONPATH=str(tmp_path))
    assert done.stdout.endswith(
        "its own start-up\nits own start-up\nran\n"
    )  # gpuvendor's, then the program's
    assert done.returncode == 2 and "made no conv, attention or indexing call" in done.stderr
    assert not (tmp_path / "mine.yaml").exists()


def test_a_command_that_does_not_exist(tmp_path):
    done = record(tmp_path, "./missing")
    assert done.returncode == 2 and "./missing cannot be run" in done.stderr


def test_any_layout_is_read_back_from_its_strides():
    for case in registry.drawn(["sdpa"], 0).values():
        for name in () if case.support else ("q", "k"):
            tensor = case.tensors()[name]
            found = calls.layout(calls.Seen(tensor.shape, tensor.strides, "bf16"), "bhsd")
            batch, heads, length, size = tensor.shape
            again = calls.case(
                "sdpa", batch=batch, heads=heads, queries=length, keys=1, head_size=size, layout=found
            )
            pairs = zip(tensor.shape, tensor.strides, again.tensors()["q"].strides, strict=True)
            assert all(n == 1 or before == after for n, before, after in pairs), case.id


def test_a_frontend_log_gives_its_graphs_and_says_what_it_could_not_express(tmp_path):
    rows = {"data_type": None, "dim": [2, 4, 16, 64], "stride": [4096, 64, 256, 1]}
    stats = {"data_type": "FLOAT", "dim": [2, 4, 16, 1], "stride": [64, 1, 4, 1]}
    node = {"tag": "SDPA_FWD", "inputs": dict.fromkeys("QKV", 1), "outputs": {"O": 1, "Stats": 2}}
    node |= {"attn_scale_value": "3E99999A", "right_bound": 0, "left_bound": 5}
    graphs = (
        {"context": {"io_data_type": "HALF"}, "nodes": [each], "tensors": {"1": rows, "2": stats}}
        for each in (node, node, node | {"dropout_probability": 0.1}, node | {"tag": "LAYER_NORM"})
    )
    (tmp_path / "frontend.log").write_text("\n".join(["INFO", *map(json.dumps, graphs), '{"context": {"io']))
    found = recording.collect(tmp_path)
    assert {case.id: count for case, count in found.calls.items()} == {
        "sdpa/fwd-fp16-causal/batch=2,heads=4,head_size=64,queries=16,keys=16,window=5,scale=0.3,"
        "layout=bshd,lse_layout=bsh": 2
    }
    assert list(found.left_out) == [
        "SDPA_FWD: attention with dropout",
        "LAYER_NORM: the suite has no such operation",
        "a frontend graph: its log cannot be read",
    ]
