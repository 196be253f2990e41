"""A real Slurm of one node, in a folder of its own, that listens on the loopback address alone."""

import getpass
import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

PATH = f"{os.environ['PATH']}:/usr/sbin"
PROGRAMS = ("munged", "slurmctld", "slurmd", "sbatch", "srun", "squeue", "scancel", "scontrol", "sinfo")

CONFIGURATION = """
ClusterName=tests
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={home}/munge.socket
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
GresTypes=card
KillWait=3
ReturnToService=2
NodeName=node NodeHostname=localhost NodeAddr=127.0.0.1 CPUs=8 Gres=card:2
PartitionName=gpus Nodes=node State=UP
PartitionName=brief Nodes=node State=UP MaxTime=1
PartitionName=closed Nodes=node State=DOWN
"""


def absent():
    return [name for name in PROGRAMS if not shutil.which(name, path=PATH)]


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)
    return found


class Cluster:
    def __init__(self, home, ports):
        self.home, self.ports, self.env = home, ports, {"SLURM_CONF": str(home / "slurm.conf")}

    def ask(self, *argv):
        return subprocess.run(
            argv, env=os.environ | self.env, capture_output=True, text=True, check=True
        ).stdout.strip()

    def jobs(self, form="%i"):
        return self.ask("squeue", "--noheader", "--states=all", "--sort=i", f"--format={form}").splitlines()


def _free_ports():
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
        return one.getsockname()[1], other.getsockname()[1]


@contextmanager
def started():
    with ExitStack() as stack:
        # Not pytest's folder, whose path may be too long for a socket.
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm-", dir="/tmp")))
        cluster = Cluster(home, _free_ports())
        (home / "slurm.conf").write_text(
            CONFIGURATION.format(home=home, ports=cluster.ports, user=getpass.getuser())
        )
        (home / "gres.conf").write_text("Name=card Count=2 Flags=CountOnly\n")
        (home / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")  # v2's would ask systemd for a scope
        (home / "munge.key").touch(0o600)
        (home / "munge.key").write_bytes(os.urandom(128))
        (home / "state").mkdir()
        (home / "spool").mkdir()

        def start(name, *args):
            log = stack.enter_context((home / f"{name}.log").open("w"))
            argv = [shutil.which(name, path=PATH), *args]
            daemon = subprocess.Popen(argv, env=os.environ | cluster.env, cwd=home, stdout=log, stderr=log)
            stack.enter_context(daemon)
            stack.callback(daemon.terminate)
            daemons[name] = daemon

        def when_up(condition):
            for name, daemon in daemons.items():
                assert daemon.poll() is None, (home / f"{name}.log").read_text()
            return condition()

        daemons = {}
        places = {"socket": "socket", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
        start(
            "munged",
            "--foreground",
            "--force",
            *(f"--{flag}={home}/munge.{end}" for flag, end in places.items()),
        )
        eventually(lambda: when_up((home / "munge.socket").exists))
        start("slurmctld", "-D")
        start("slurmd", "-D", "-N", "node")
        eventually(lambda: when_up(lambda: cluster.ask("sinfo", "-h", "-p", "gpus", "-o", "%t") == "idle"))
        try:
            yield cluster
        finally:
            cluster.ask("scancel", f"--user={getpass.getuser()}")
            eventually(lambda: not cluster.ask("squeue", "--noheader"))
