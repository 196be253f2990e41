import os
import subprocess
import sys
from pathlib import Path

import pytest

from gpuvendor.system import process, tracing
from tests.sandboxes import LISTENING


@pytest.fixture(params=[[], [sys.executable, "-c", LISTENING]], ids=["listener", "ptrace"])
def traced(request, tmp_path):
    def traced(command, timeout=60, env=None):
        traces = tracing.folder(["wanted.h"])
        argv = [*request.param, *tracing.watched(process.shell(command), traces, recording="probes")]
        run = process.execute(argv, cwd=tmp_path, env=env or {}, timeout=timeout)
        return run, tracing.load(tracing.files_in(traces))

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
    [static] = [seen for seen in trace.processes if seen.name == "static"]
    assert (run.code, static.code, trace.blind) == (7, 7, "")
    assert str(tmp_path / "in/wanted.h") in static.reads
    assert trace.digests[str(tmp_path / "in/wanted.h")][0].startswith("e3b0c442")
    assert str(tmp_path / "absent") in trace.missing


def test_a_daemon_that_ignores_signals_ends_with_the_command(traced, tmp_path):
    daemon = "setsid env -i sh -c 'trap \"\" TERM; echo $$ > pid; exec sleep 600' &"
    run, _ = traced(f"({daemon}); until test -s pid; do sleep 0.01; done")
    assert run.code == 0 and not Path("/proc", (tmp_path / "pid").read_text().strip()).exists()


def test_the_command_sees_no_difference(traced):
    command = "env | grep -v ^GPUVENDOR_RUN | grep -v ^LC_CTYPE=C.UTF | sort; grep SigIgn /proc/self/status"
    plain = process.execute(process.shell(command), cwd=Path("/"), env={}, timeout=60)
    assert set(traced(f"cd /; unset OLDPWD; {command}")[0].out.split()) - set(plain.out.split()) == set()


def build(tmp_path, source, *flags):
    (tmp_path / "a.c").write_text(source)
    subprocess.run(["cc", *flags, "a.c", "-o", "a"], cwd=tmp_path, check=True)


def test_more_threads_than_descriptors(tmp_path):
    build(
        tmp_path,
        """#include <fcntl.h>
        #include <pthread.h>
        #include <unistd.h>
        pthread_barrier_t all;
        void* work(void* none) { close(open("a.c", O_RDONLY)); pthread_barrier_wait(&all); pause(); }
        int main(void) {
          pthread_t it;
          pthread_barrier_init(&all, 0, 301);
          for (int i = 0; i < 300; ++i) pthread_create(&it, 0, work, 0);
          pthread_barrier_wait(&all);
          return execlp("cat", "cat", "late", (char*)0);
        }""",
    )
    (tmp_path / "late").touch()

    def traced(descriptors):
        traces = tracing.folder()
        argv = ["sh", "-c", f'ulimit -n {descriptors}; exec "$@"', "sh", *tracing.watched(["./a"], traces)]
        process.execute(argv, cwd=tmp_path, env={}, timeout=60)
        return tracing.load(tracing.files_in(traces))

    enough = traced(100)
    assert str(tmp_path / "late") in enough.read() and not enough.blind
    assert "Too many open files" in traced(20).blind


TICKING = """#include <errno.h>
    #include <fcntl.h>
    #include <signal.h>
    #include <sys/time.h>
    #include <unistd.h>
    volatile int ticks;
    void tick(int number) { ++ticks; }
    int main(void) {
      struct sigaction action = {.sa_handler = tick};
      struct itimerval every = {{0, 500}, {0, 500}};
      sigaction(SIGALRM, &action, 0);
      setitimer(ITIMER_REAL, &every, 0);
      while (ticks < 300) {
        int file = open("a.c", O_RDONLY);
        if (file < 0 || close(file) || access("a.c", R_OK)) return 1;
      }
      return open("fifo", O_RDONLY) < 0 && errno == EINTR ? 0 : 2;
    }"""


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="ptrace cannot restart a call on this processor")
@pytest.mark.parametrize("flags", [[], ["-fsanitize=leak"]], ids=["plain", "LeakSanitizer takes ptrace over"])
def test_a_signal_interrupts_only_a_call_that_blocks_by_itself(tmp_path, flags):
    build(tmp_path, TICKING, *flags)
    os.mkfifo(tmp_path / "fifo")
    argv = tracing.watched(["./a"], tracing.folder(), recording="probes")
    assert process.execute(argv, cwd=tmp_path, env={}, timeout=60)[:2] == (0, "")


def test_a_shell_with_background_jobs_finds_its_files(traced):
    script = "touch file; for n in $(seq 100); do /bin/true & /bin/true & [ -f file ] || exit 1; done; wait"
    assert traced(script)[0].code == 0


def test_a_run_that_records_nothing_has_no_filter(tmp_path):
    def filters(argv):
        return process.execute(argv, cwd=tmp_path, env={}, timeout=60).out

    command = ["grep", "Seccomp", "/proc/self/status"]
    assert filters(tracing.watched(command, tracing.folder(), recording="nothing")) == filters(command)
    assert filters(tracing.watched(command, tracing.folder())) != filters(command)


def test_streams_and_renames_carry_data(traced, tmp_path):
    (tmp_path / "first").write_text("a")
    _, trace = traced("mkdir d; tr a b < first | cat > d/second; mv d e; x=$(cat e/second)")
    shell, tr = trace.processes[0], next(seen for seen in trace.processes if seen.name == "tr")
    [cat, last_cat] = [seen for seen in trace.processes if seen.name == "cat"]
    [rename] = [seen for seen in trace.processes if seen.is_rename]
    assert str(tmp_path / "first") in tr.reads and tr.output in cat.reads
    assert (rename.reads, rename.writes) == ({cat.output}, {str(tmp_path / "e/second")})
    assert last_cat.output in shell.reads


def test_a_32_bit_program_is_owned_up_to(traced, tmp_path):
    (tmp_path / "old").write_bytes(b"\x7fELF\x01" + bytes(60))
    (tmp_path / "old").chmod(0o755)
    assert "32-bit" in traced("./old")[1].blind
