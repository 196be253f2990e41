"""Runs a command, writes down every file that its processes open, and ends them all when it ends.

A seccomp filter stops each process at the system calls that name a file. That takes no privileges, and holds
for static programs and for all that they start. The kernel hands the calls to a listener, which leaves ptrace
free for LeakSanitizer and debuggers. Where there is no listener to be had, as before Linux 5.5 and under
gVisor, they come through ptrace.

It starts once for every run of a test, so it imports little, and works on bytes.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import ctypes
import marshal
import os
import select
import stat
import struct
import sys
import time

READ, WRITE, PROBE, EXEC, EXIT, CONNECT = range(6)
# By system call: what it does, and which arguments are its folder, its path and its flags.
OPENAT, STATAT, RENAMEAT = (READ, 0, 1, 2), (PROBE, 0, 1, -1), (WRITE, 2, 3, -1)
STAT, RENAME, EXECVE = (PROBE, -1, 0, -1), (WRITE, -1, 1, -1), (EXEC, -1, 0, -1)
EXECAT, EXITS, CONNECTS = (EXEC, 0, 1, -1), (EXIT, -1, -1, -1), (CONNECT, -1, -1, -1)
BOTH = {437: (READ, 0, 1, -1), 439: STATAT}
# By processor: its number in a filter, that of seccomp(), its registers for ptrace, and its system calls.
MACHINES = {
    "x86_64": (0xC000003E, 317, (15, 14, 13, 12, 7), BOTH | {
        2: (READ, -1, 0, 1), 257: OPENAT, 85: (WRITE, -1, 0, -1), 82: RENAME, 264: RENAMEAT, 316: RENAMEAT,
        86: RENAME, 265: RENAMEAT, 4: STAT, 6: STAT, 21: STAT, 262: STATAT, 269: STATAT, 332: STATAT,
        59: EXECVE, 322: EXECAT, 231: EXITS, 42: CONNECTS,
    }),
    "aarch64": (0xC00000B7, 277, (8, 0, 1, 2, 3), BOTH | {
        56: OPENAT, 38: RENAMEAT, 276: RENAMEAT, 37: RENAMEAT, 79: STATAT, 48: STATAT, 291: STATAT,
        221: EXECVE, 281: EXECAT, 94: EXITS, 203: CONNECTS,
    }),
}  # fmt: skip
ARCH, SECCOMP, REGISTERS, CALLS = MACHINES.get(os.uname().machine, (0, -1, (0,), {}))
NOTIFY, TRACE, ALLOW = 0x7FC00000, 0x7FF00000, 0x7FFF0000
RECEIVE, SEND = 0xC0502100, 0xC0182101
HASHED_BELOW = 8 << 20
GRACE_SECONDS = 1.0

libc = ctypes.CDLL(None, use_errno=True)


def call(function: str, *arguments: object) -> int:
    widened = (ctypes.c_ulong(each) if isinstance(each, int) else each for each in arguments)
    return int(getattr(libc, function)(*widened))


def install_filter(action: int, probes: bool) -> int:
    numbers = [number for number, (kind, *_) in CALLS.items() if probes or kind != PROBE]
    load, equals, give = 0x20, 0x15, 0x06
    code = [(load, 0, 0, 4), (equals, 0, len(numbers) + 1, ARCH), (load, 0, 0, 0)]
    code += [(equals, len(numbers) - at, 0, number) for at, number in enumerate(numbers)]
    code += [(give, 0, 0, ALLOW), (give, 0, 0, action)]
    program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in code))
    call("prctl", 38, 1, 0, 0, 0)  # no new privileges, in return for needing none
    keep_speed, listener = 4, 8 * (action == NOTIFY)  # else a filter may turn on Spectre mitigations
    header = struct.pack("HP", len(code), ctypes.addressof(program))
    result = call("syscall", SECCOMP, 1, keep_speed | listener, header)
    return result if result >= 0 or listener else call("syscall", SECCOMP, 1, 0, header)


def text(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.readall()


class Process:
    def __init__(self, pid: int, parent: int) -> None:
        self.parent, self.folder = parent, os.readlink(b"/proc/%d/cwd" % pid)
        self.program = os.readlink(b"/proc/%d/exe" % pid)
        self.argv = text(f"/proc/{pid}/cmdline")
        self.code: int | None = None  # stays so if a signal ends it
        self.is_new = False  # it began with an exec, and is no mere fork
        self.read: set[int] = set()
        self.written: set[bytes] = set()


class Recorder:
    def __init__(self, names: set[bytes]) -> None:
        self.names, self.is_connected = names, False
        self.processes: list[Process] = []
        self.living: dict[int, tuple[int, int]] = {}  # by thread: its process's number, and its memory
        self.starting: dict[int, int] = {}  # by thread that called exec: the number that it had
        self.files: dict[tuple[bytes, str], int] = {}
        self.known: dict[tuple[bytes, int, int], int] = {}
        self.missing: set[bytes] = set()
        self.is_read_first: dict[bytes, bool] = {}
        self.updated: set[bytes] = set()  # read as the command found them, and then written

    def find(self, thread: int) -> tuple[int, int]:
        if thread not in self.living:
            status = dict(line.split(b":", 1) for line in text(f"/proc/{thread}/status").splitlines())
            leader, parent = int(status[b"Tgid"]), int(status[b"PPid"])
            if leader != thread:
                number = self.find(leader)[0]
            else:
                process = Process(thread, self.find(parent)[0] if parent != os.getpid() else -1)
                if (before := self.starting.pop(thread, None)) is not None:
                    process.is_new, self.processes[before].code = True, 0
                number = len(self.processes)
                self.processes.append(process)
            self.living[thread] = number, os.open(f"/proc/{thread}/mem", os.O_RDONLY)
            if len(self.living) % 256 == 0:  # threads, and what a signal ends, go without a word
                for gone in [each for each in self.living if not os.path.exists(f"/proc/{each}")]:
                    self.forget(gone)
        return self.living[thread]

    def forget(self, thread: int) -> None:
        os.close(self.living.pop(thread)[1])

    def record(self, thread: int, number: int, arguments: "tuple[int, ...]") -> None:
        kind, folder_at, path_at, flags_at = CALLS[number]
        who, memory = self.find(thread)
        process = self.processes[who]
        if kind == EXIT:
            process.code = arguments[0] & 0xFF
            return self.forget(thread)
        if not (data := os.pread(memory, 4096, arguments[1 if kind == CONNECT else path_at])):
            self.forget(thread)  # its number has gone to another process
            return self.record(thread, number, arguments)
        if kind == CONNECT:
            self.is_connected |= data[0] in (_socket.AF_INET, _socket.AF_INET6)
            return None
        if not (path := data[: data.find(0)]) or path.startswith((b"/proc/", b"/sys/", b"/dev/null")):
            return None
        if path[0] != 47:
            folder = ctypes.c_int(arguments[folder_at]).value if folder_at >= 0 else -1
            link = b"fd/%d" % folder if folder >= 0 else b"cwd"
            path = os.readlink(b"/proc/%d/%s" % (thread, link)) + b"/" + path
        flags = arguments[flags_at] if flags_at >= 0 else 0
        if kind != WRITE and not flags & (os.O_WRONLY | os.O_TRUNC | os.O_PATH):
            self.look(thread, who, kind, path)
        if kind == WRITE or flags & (os.O_WRONLY | os.O_RDWR):
            process.written.add(path)
            if self.is_read_first.setdefault(path, False):
                self.updated.add(path)
        return None

    def look(self, thread: int, who: int, kind: int, path: bytes) -> None:
        try:
            status = os.stat(path)
        except OSError:
            return self.missing.add(path)
        if kind == EXEC:
            self.starting[thread] = who
            self.forget(thread)
        elif kind == READ and stat.S_ISREG(status.st_mode):
            key = path, status.st_ino, status.st_ctime_ns
            if key not in self.known:
                self.known[key] = self.files.setdefault(self.identify(path), len(self.files))
            self.processes[who].read.add(self.known[key])
            self.is_read_first.setdefault(path, True)
        return None

    def identify(self, path: bytes) -> tuple[bytes, str]:
        """A namesake of a pin's file is hashed now, since it may be gone or restored by the end."""
        folder, _, name = path.rpartition(b"/__pycache__/")
        if folder and os.path.exists(source := b"%s/%s.py" % (folder, name.partition(b".")[0])):
            path = source
        path = os.path.realpath(path)
        if os.path.basename(path) not in self.names or os.stat(path).st_size > HASHED_BELOW:
            return path, ""
        from hashlib import sha256

        return path, sha256(text(os.fsdecode(path))).hexdigest()


class Supervisor:
    def __init__(self, recorder: Recorder, child: int, folder: str) -> None:
        self.path = f"{folder}/{time.time_ns()}"
        self.recorder, self.child, self.blind = recorder, child, ""
        self.status: int | None = None
        self.ending_at = 0.0

    def record(self, thread: int, number: int, arguments: "tuple[int, ...]") -> None:
        try:
            self.recorder.record(thread, number, arguments)
        except PermissionError as error:
            if str(error.filename).strip("b'").startswith("/proc/") and os.path.exists(f"/proc/{thread}/cwd"):
                self.blind = f"it may not read {os.fsdecode(error.filename)}"
        except (OSError, OverflowError, KeyError):
            pass  # the process has died, or gave the call a bad argument

    def save(self) -> None:
        recorder = self.recorder
        blind = self.blind if recorder.processes else "this system allows neither seccomp nor ptrace for it"
        processes = [vars(each) for each in recorder.processes]
        paths = [*recorder.files], recorder.missing, recorder.updated
        with open(self.path, "wb") as file:
            marshal.dump((processes, *paths, recorder.is_connected, blind), file)
        os.rename(self.path, f"{self.path}.trace")

    def end(self, *signalled: object) -> None:
        """Ask all that is left to end, and after a moment make it. Orphans come to this process."""
        if self.ending_at and time.monotonic() < self.ending_at:
            return
        if signalled and not self.ending_at:
            self.save()  # a process that holds a GPU may take longer to die than this one is given
        number = _signal.SIGKILL if self.ending_at else _signal.SIGTERM
        self.ending_at = self.ending_at or time.monotonic() + GRACE_SECONDS
        _signal.setitimer(_signal.ITIMER_REAL, GRACE_SECONDS, 0.05)
        children: dict[int, list[int]] = {}
        for pid in filter(str.isdigit, os.listdir("/proc")):
            try:  # noqa: SIM105
                children.setdefault(int(text(f"/proc/{pid}/stat").rpartition(b")")[2].split()[1]), []).append(
                    int(pid)
                )
            except (OSError, IndexError):
                pass
        below = children.get(os.getpid(), [])
        for each in below:
            below += children.get(each, [])
            call("kill", each, number)

    def reap(self, waiting: bool) -> bool:
        """Whether any process is left."""
        try:
            while (event := os.waitpid(-1, 0x40000000 | (0 if waiting else os.WNOHANG)))[0]:
                if os.WIFSTOPPED(event[1]):
                    self.resume(*event)
                elif event[0] == self.child:
                    self.status, waiting = event[1], False
        except ChildProcessError:
            return False
        if self.status is not None:
            self.end()
        return not self.ending_at or time.monotonic() < self.ending_at + 4 * GRACE_SECONDS

    def resume(self, thread: int, status: int) -> None:
        event, number = status >> 16, os.WSTOPSIG(status)
        if event == 7:  # stopped by the filter
            registers = (ctypes.c_ulong * 64)()
            call("ptrace", 0x4204, thread, 1, (ctypes.c_ulong * 2)(ctypes.addressof(registers), 512))
            self.record(thread, registers[REGISTERS[0]], tuple(registers[at] for at in REGISTERS[1:]))
        elif thread == self.child and number == _signal.SIGSTOP:
            call("ptrace", 0x4200, thread, 0, 0x9E)  # follow forks, threads, execs and the filter
        call("ptrace", 7, thread, 0, 0 if event or number == _signal.SIGSTOP else number)

    def listen(self, listener: int) -> None:
        woken, waker = os.pipe2(os.O_NONBLOCK)
        _signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
        _signal.signal(_signal.SIGCHLD, lambda *signalled: None)
        call("ioctl", listener, 0x40082104, 1)  # wake on the same core, from Linux 6.6 on
        events, is_alive = select.poll(), self.reap(False)
        events.register(listener, select.POLLIN)
        events.register(woken, select.POLLIN)
        while is_alive:
            for source, event in events.poll():
                if source == woken:
                    os.read(woken, 4096)
                    is_alive = self.reap(False)
                elif not event & select.POLLIN:
                    events.unregister(listener)
                elif not call("ioctl", listener, RECEIVE, asked := ctypes.create_string_buffer(80)):
                    ticket, thread, _, number, _, _, *arguments = struct.unpack_from("QIIiIQ4Q", asked)
                    self.record(thread, number, tuple(arguments))
                    reply = struct.pack("QqiI", ticket, 0, 0, 1)  # go on as if nothing had happened
                    while call("ioctl", listener, SEND, reply) and ctypes.get_errno() == 4:
                        pass


def start(argv: list[str], probes: bool, line: _socket.socket) -> None:
    """In the child. It tells the supervisor how it is watched, and becomes the command."""
    environment = text("/proc/self/environ")  # as it was before Python set a locale in it
    release = tuple(map(int, os.uname().release.replace("-", ".").split(".")[:2]))
    if release >= (5, 5) and (listener := install_filter(NOTIFY, probes)) >= 0:
        line.sendmsg([b"l"], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("i", listener))])
    else:
        line.send(b"p")
        if not call("ptrace", 0, 0, 0, 0):
            os.kill(os.getpid(), _signal.SIGSTOP)
            install_filter(TRACE, probes)
    for number in (_signal.SIGPIPE, _signal.SIGXFSZ):  # Python ignores these
        _signal.signal(number, _signal.SIG_DFL)
    given = dict(each.partition(b"=")[::2] for each in environment.split(b"\0") if each.partition(b"=")[0])
    try:
        os.execvpe(argv[0], argv, given)
    except OSError as error:
        print(f"{argv[0]}: {error.strerror}", file=sys.stderr, flush=True)
        os._exit(127)


def main() -> None:
    folder, probes, argv = sys.argv[1], sys.argv[2] == "probes", sys.argv[3:]
    call("prctl", 36, 1, 0, 0, 0)  # adopt orphans, so that no daemon gets away
    line, other_end = _socket.socketpair()
    if not (child := os.fork()):
        start(argv, probes, other_end)
    other_end.close()
    recorder = Recorder(set(text(f"{folder}/names").split(b"\0")))
    supervisor = Supervisor(recorder, child, folder)
    for number in (_signal.SIGTERM, _signal.SIGALRM):
        _signal.signal(number, supervisor.end)
    _signal.signal(_signal.SIGINT, lambda *signalled: os.kill(os.getppid(), _signal.SIGINT))
    if passed := line.recvmsg(1, 64)[1]:
        supervisor.listen(struct.unpack("i", passed[0][2])[0])
    else:
        while supervisor.reap(supervisor.status is None):
            time.sleep(0.001)
    _signal.pthread_sigmask(_signal.SIG_BLOCK, (_signal.SIGTERM, _signal.SIGALRM))
    supervisor.save()
    code = -_signal.SIGKILL if supervisor.status is None else os.waitstatus_to_exitcode(supervisor.status)
    if code < 0:
        call("prctl", 4, 0, 0, 0, 0)  # end as the command did, but leave no core file
        call("signal", -code, 0)
        os.kill(os.getpid(), -code)
    os._exit(code)
