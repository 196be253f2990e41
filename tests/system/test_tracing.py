import os
import sys
from pathlib import Path

import pytest

from gpuvendor.system import process, tracing

# A program that runs its arguments under a filter that gives one system call this answer.
_SANDBOX = """
import ctypes, os, struct, sys
from gpuvendor.system.tracing.supervisor import SECCOMP, call
code = [(0x20, 0, 0, 0), (0x15, 0, 1, {}), (6, 0, 0, {}), (6, 0, 0, 0x7FFF0000)]
program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in code))
call("prctl", 38, 1, 0, 0, 0)
assert call("syscall", SECCOMP, 1, {}, struct.pack("HP", 4, ctypes.addressof(program))) >= 0
import subprocess
sys.exit(subprocess.call(sys.argv[1:]))
"""
LISTENING = _SANDBOX.format(999, 0x7FC00000, 8)  # the kernel allows only one listener, so ptrace is used
DENYING = _SANDBOX.format("SECCOMP", 0x00050001, 0)


@pytest.fixture(params=[[], [sys.executable, "-c", LISTENING]], ids=["listener", "ptrace"])
def traced(request, tmp_path):
    def traced(command, timeout=60, env=None):
        traces = tracing.folder(["wanted.h"])
        argv = [*request.param, *tracing.watched(process.shell(command), traces, probes=True)]
        return process.execute(argv, cwd=tmp_path, env=env or {}, timeout=timeout), tracing.whole(traces)

    return traced


def test_what_a_static_program_opens_in_a_thread_with_no_environment(traced, tmp_path):
    source = """#include <fcntl.h>
        #include <pthread.h>
        void* work(void* none) { openat(open("in", O_RDONLY), "wanted.h", O_RDONLY); return none; }
        int main(void) { pthread_t it; pthread_create(&it, 0, work, 0); pthread_join(it, 0); return 7; }
    """
    (tmp_path / "in").mkdir()
    (tmp_path / "in/wanted.h").write_text("")
    (tmp_path / "a.c").write_text(source)
    assert os.system(f"cc -static {tmp_path}/a.c -o {tmp_path}/static") == 0
    run, trace = traced("test -e absent; env -i ./static; code=$?; rm in/wanted.h; exit $code")
    [static] = [each for each in trace.processes if each.name == "static"]
    assert (run.code, static.code, trace.blind) == (7, 7, "")
    assert (str(tmp_path / "in/wanted.h"), "e3b0c442") in [
        (each.path, each.sha256[:8]) for each in static.read
    ]
    assert str(tmp_path / "absent") in trace.missing


def test_a_daemon_that_ignores_signals_ends_with_the_command(traced, tmp_path):
    daemon = "setsid env -i sh -c 'trap \"\" TERM; echo $$ > pid; exec sleep 600' &"
    run, _ = traced(f"({daemon}); until test -s pid; do sleep 0.01; done")
    assert run.code == 0 and not Path("/proc", (tmp_path / "pid").read_text().strip()).exists()


def test_the_command_sees_no_difference(traced):
    command = "env | grep -v ^GPUVENDOR_RUN | grep -v ^LC_CTYPE=C.UTF | sort; grep SigIgn /proc/self/status"
    plain = process.execute(process.shell(command), cwd=Path("/"), env={}, timeout=60)
    assert set(traced(f"cd /; unset OLDPWD; {command}")[0].out.split()) - set(plain.out.split()) == set()
