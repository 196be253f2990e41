"""Keeps a signal from making a traced system call fail with EINTR.

A process that waits for the listener sleeps, and a signal wakes it. If the handler lacks SA_RESTART, as
dash's for SIGCHLD does, then `open` or `stat` fails, which no program expects. So such a process is held
with ptrace, only to have the kernel restart the call. It is let go when it runs another program, or when
something else wants to trace it, as LeakSanitizer and debuggers do.
"""

import _signal  # type: ignore[import-not-found]
import ctypes
import os
import time

from .seccomp import CALLS, MACHINE, libc

WAIT_FOR_ANY = 0x40000000  # __WALL: threads as well as processes
RESTART_ALWAYS = -513  # ERESTARTNOINTR

_RESTART_IF_ASKED = -512  # ERESTARTSYS
_SA_RESTART = 0x10000000
_CONTINUE, _DETACH, _GET_REGISTERS, _SET_REGISTERS = 7, 17, 0x4204, 0x4205
_SEIZE, _INTERRUPT, _LISTEN = 0x4206, 0x4207, 0x4208
_FOLLOW_FORKS_AND_EXECS = 0x1E
_EXEC_EVENT, _STOP_EVENT = 4, 128
_RESULT_REGISTER = 10  # rax. Arm's kernel decides on the restart before ptrace can change it.
_IS_POSSIBLE = os.uname().machine == "x86_64"
_RELEASE_SECONDS = 2.0


def _span(values: "ctypes.Array[ctypes.c_long]") -> "ctypes.Array[ctypes.c_ulong]":
    return (ctypes.c_ulong * 2)(ctypes.addressof(values), ctypes.sizeof(values))


def registers(thread: int) -> "ctypes.Array[ctypes.c_long]":
    """The registers of a thread that ptrace has stopped."""
    values = (ctypes.c_long * 64)()
    libc("ptrace", _GET_REGISTERS, thread, 1, _span(values))
    return values


class Restarts:
    def __init__(self) -> None:
        # By thread: the number of a call that may block by itself, which a signal must still interrupt.
        self.blocking: dict[int, int] = {}

    def note_handler(self, thread: int, handler: int, flags: int) -> None:
        """Hold the thread's process if this signal handler would interrupt system calls."""
        is_function = handler > 1  # 0 and 1 are SIG_DFL and SIG_IGN
        if _IS_POSSIBLE and is_function and not flags & _SA_RESTART:
            for task in os.listdir(f"/proc/{thread}/task"):
                libc("ptrace", _SEIZE, int(task), 0, _FOLLOW_FORKS_AND_EXECS)

    def resume(self, thread: int, status: int) -> None:
        """Let a held thread go on from a stop."""
        event = status >> 16
        if event == _EXEC_EVENT:
            libc("ptrace", _DETACH, thread, 0, 0)
        elif event == _STOP_EVENT and os.WSTOPSIG(status) != _signal.SIGTRAP:
            libc("ptrace", _LISTEN, thread, 0, 0)  # job control has stopped it
        else:
            libc("ptrace", _CONTINUE, thread, 0, self._signal_to_deliver(thread, status))

    def interrupt(self, thread: int) -> bool:
        """Ask a thread to stop, so that it can be released. Returns whether it is held."""
        return libc("ptrace", _INTERRUPT, thread, 0, 0) == 0

    def release(self, thread: int) -> int | None:
        """Let go of an interrupted thread. Returns its status if it has ended meanwhile."""
        deadline = time.monotonic() + _RELEASE_SECONDS
        while time.monotonic() < deadline:
            stopped, status = os.waitpid(thread, WAIT_FOR_ANY | os.WNOHANG)
            if stopped and not os.WIFSTOPPED(status):
                return status
            if stopped:
                libc("ptrace", _DETACH, thread, 0, self._signal_to_deliver(thread, status))
                break
            time.sleep(0.0005)
        return None

    def _signal_to_deliver(self, thread: int, status: int) -> int:
        """The signal that stopped a thread, if one did. The call that it cut short is set to restart."""
        if status >> 16:
            return 0
        values = registers(thread)
        number = values[MACHINE.registers[0]]
        is_ours = number in CALLS or number in (MACHINE.sigaction, MACHINE.ptrace)
        if is_ours and values[_RESULT_REGISTER] == _RESTART_IF_ASKED and self.blocking.get(thread) != number:
            values[_RESULT_REGISTER] = RESTART_ALWAYS
            libc("ptrace", _SET_REGISTERS, thread, 1, _span(values))
        return os.WSTOPSIG(status)
