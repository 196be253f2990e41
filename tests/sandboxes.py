"""Programs that run their arguments under a seccomp filter, as some sandboxes do."""

_SANDBOX = """
import ctypes, os, struct, sys
from gpuvendor.system.tracing.supervisor.seccomp import MACHINE, libc
code = [(0x20, 0, 0, 0), (0x15, 0, 1, {}), (6, 0, 0, {}), (6, 0, 0, 0x7FFF0000)]
program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *line) for line in code))
libc("prctl", 38, 1, 0, 0, 0)
assert libc("syscall", MACHINE.seccomp, 1, {}, struct.pack("HP", 4, ctypes.addressof(program))) >= 0
import subprocess
sys.exit(subprocess.call(sys.argv[1:]))
"""
LISTENING = _SANDBOX.format(999, 0x7FC00000, 8)  # the kernel allows only one listener, so ptrace is used
DENYING = _SANDBOX.format("MACHINE.seccomp", 0x00050001, 0)
