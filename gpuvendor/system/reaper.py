"""Stops a run's processes, even when the run itself was killed.

Every child carries a mark in its environment and leads a session of its own. Run as a script, this
waits for the end of its input, which comes when the tool ends in any way, and stops what is marked.
"""

import os
import signal
import sys
import time

MARK = "GPUVENDOR_RUN"
GRACE_SECONDS = 2.0  # git removes its lock files on SIGTERM, but not on SIGKILL


def _read(pid: str, name: str) -> bytes:
    try:
        with open(f"/proc/{pid}/{name}", "rb") as file:  # noqa: PTH123 (pathlib doubles the start time)
            return file.read()
    except OSError:
        return b""


def _living() -> dict[str, int]:
    """The session of each process that has not ended."""
    states = {
        pid: _read(pid, "stat").rpartition(b")")[2].split()
        for pid in os.listdir("/proc")  # noqa: PTH208
        if pid.isdigit()
    }
    return {pid: int(fields[3]) for pid, fields in states.items() if fields and fields[0] != b"Z"}


def stop_sessions(sessions: set[int]) -> None:
    """Sessions, not process groups: Ninja gives each compiler a group of its own."""
    started = time.monotonic()
    while members := [int(pid) for pid, session in _living().items() if session in sessions]:
        waited = time.monotonic() - started
        if waited > 3 * GRACE_SECONDS:
            return  # stuck in the kernel, as after a GPU fault; no signal will help
        for pid in members:
            try:
                os.kill(pid, signal.SIGKILL if waited > GRACE_SECONDS else signal.SIGTERM)
            except OSError:
                continue
        time.sleep(0.02)


def stop_marked(mark: str) -> None:
    entry = f"{MARK}={mark}".encode()
    stop_sessions({session for pid, session in _living().items() if entry in _read(pid, "environ")})


if __name__ == "__main__":
    if sys.stdin.read() != "done":
        stop_marked(sys.argv[1])
