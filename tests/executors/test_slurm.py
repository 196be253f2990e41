import json
import os
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.executors import slurm_cluster
from tests.executors.slurm_cluster import eventually
from tests.launch import TOOL
from tests.support import APP

COMPARE = ("compare", "lib", "v1.0", "v1.1", "--json")


@pytest.fixture(scope="module")
def cluster():
    if absent := slurm_cluster.absent():
        pytest.skip(f"no {', '.join(absent)}: install slurmctld, slurmd, slurm-client and munge")
    with slurm_cluster.started() as started:
        yield started


@pytest.fixture
def on_slurm(app, cluster, monkeypatch):
    monkeypatch.setenv("SLURM_CONF", cluster.env["SLURM_CONF"])

    def configure(smoke="./app", **slurm):
        cell = {"backend": "host", "slurm": {"partition": "gpus", **slurm}}
        app.settings({"app": APP | {"smoke": {"run": smoke}}}, matrix={"cluster": cell})
        return app

    return configure


@contextmanager
def running(project):
    with subprocess.Popen([*TOOL, *COMPARE], cwd=project.root, stdout=subprocess.PIPE, text=True) as tool:
        try:
            yield tool
        finally:
            tool.terminate()


@pytest.fixture
def stuck(on_slurm, cluster, tmp_path):
    """A run whose job has passed the old side and is in the middle of the new side."""
    mark = tmp_path / "pid"
    project = on_slurm(f"test ! -e third_party/lib/new.h || {{ echo $$ > {mark}; exec sleep 600; }}")
    with running(project) as tool:
        pid = eventually(lambda: mark.exists() and mark.read_text().strip())
        yield tool, cluster.jobs()[-1]
    eventually(lambda: not Path("/proc", pid, "cwd").exists())


def test_the_cluster_listens_on_loopback_alone(cluster):
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    bound = {row[1] for row in rows if row[3] == "0A" and int(row[1].split(":")[1], 16) in cluster.ports}
    assert bound == {f"0100007F:{port:04X}" for port in cluster.ports}


def test_both_sides_run_in_one_job_with_the_resources_of_the_cell(on_slurm, cluster, tmp_path):
    project = on_slurm(f"echo $SLURM_JOB_ID >> {tmp_path}/jobs; ./app", gres="card:1", cpus=2, time="90s")
    assert project.run(*COMPARE).json["verdict"] == "safe"
    job, state, partition, cpus, limit, gres = cluster.jobs("%i %T %P %C %l %b")[-1].split()
    assert (tmp_path / "jobs").read_text().split() == [job, job]
    assert (state, partition, cpus, limit) == ("COMPLETED", "gpus", "2", "2:00")
    assert gres.endswith("card:1")


def test_a_regression_on_the_node_is_unsafe_also_from_a_bundle(on_slurm, tmp_path):
    project = on_slurm()
    project.settings(
        {
            "app": APP
            | {
                "build": {"run": APP["build"]["run"] + ' && echo "$PWD/app" > check'},
                "smoke": {"run": "sh check"},
            }
        },
        matrix={"cluster": {"backend": "host", "slurm": {"partition": "gpus"}}},
    )
    project.run("bundle", "pack", "lib", "v1.0", "v1.2", "-o", tmp_path / "bundle")
    Path(os.environ["GPUVENDOR_CACHE_DIR"]).rename(tmp_path / "gone")
    run = project.run("bundle", "run", tmp_path / "bundle", "--json", code=1)
    assert "as Slurm job" in run.err
    assert [finding["cell"] for finding in run.findings("regressed", "smoke")] == ["cluster"]


@pytest.mark.parametrize(
    ("state", "order"),
    [
        ("CANCELLED", ["scancel", "{}"]),
        (
            "TIMEOUT",
            ["scontrol", "update", "JobId={}", "EndTime=now"],
        ),  # sooner than the least limit, a minute
    ],
)
def test_a_job_that_slurm_ends_is_inconclusive_and_is_not_run_again(stuck, cluster, state, order):
    tool, job = stuck
    cluster.ask(*(word.format(job) for word in order))
    report = json.loads(tool.communicate(timeout=180)[0])
    assert (tool.returncode, report["verdict"]) == (3, "inconclusive")
    assert f"job {job} ended as {state}" in report["reason"]
    assert cluster.jobs("%i %T")[-1] == f"{job} {state}"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP])
def test_an_interrupt_cancels_the_running_job(stuck, cluster, number):
    tool, job = stuck
    tool.send_signal(number)
    assert (tool.communicate(timeout=120)[0], tool.returncode) == ("", 130)
    eventually(lambda: f"{job} CANCELLED" in cluster.jobs("%i %T"))


def test_a_termination_cancels_the_job_that_waits(on_slurm, cluster):
    with running(on_slurm(partition="closed")) as tool:
        eventually(lambda: "closed PENDING" in cluster.jobs("%P %T"))
        tool.terminate()
        assert tool.wait(120) == 130
    assert cluster.jobs("%P %T")[-1] == "closed CANCELLED"


def test_a_job_that_cannot_be_submitted_is_inconclusive(on_slurm):
    reason = on_slurm(partition="mistyped").run(*COMPARE, code=3).json["reason"]
    assert "Slurm did not take the job" in reason
    assert "mistyped" in reason
