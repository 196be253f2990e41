"""CUDA kernels. cuobjdump unpacks each cubin and states its resources; the code is in its sections."""

import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from elftools.elf.elffile import ELFFile

from gpuvendor.analysis.machine_code import elf
from gpuvendor.errors import Unreadable
from gpuvendor.system import console, process
from gpuvendor.verdict.results import Kernel

TIMEOUT_SECONDS = 600

_USAGE = re.compile(r"Function (\S+):\s+REG:(\d+) STACK:(\d+|UNKNOWN) SHARED:(\d+) LOCAL:(\d+)")
_OWNED = re.compile(r"\.(text|nv\.constant\d+)\.(.+)")


def read(path: Path, binary: ELFFile, cuobjdump: Path | None) -> list[Kernel]:
    sections = elf.section_names(binary)
    if binary["e_machine"] != "EM_CUDA" and ".nv_fatbin" not in sections:
        if "__nv_relfatbin" in sections:  # its stack and shared memory read as zero until then
            raise elf.NotLinked
        return []
    if cuobjdump is None:
        raise Unreadable("reading its kernels needs cuobjdump; install the nvidia-cuda-cuobjdump wheel")
    with tempfile.TemporaryDirectory() as folder:

        def dump(*args: str | Path) -> str:
            done = process.capture([cuobjdump.absolute(), *args], cwd=Path(folder), timeout=TIMEOUT_SECONDS)
            if done.code:
                raise Unreadable(f"cuobjdump failed: {console.one_line(done.err) or done.ending}")
            return done.out

        dump("--extract-elf", "all", path.absolute())
        cubins = sorted(Path(folder).iterdir())
        kernels = [kernel for cubin in cubins for kernel in _kernels(cubin, dump("-res-usage", cubin))]
        if not kernels and ".entry" in dump("--dump-ptx", path.absolute()):
            raise Unreadable("holds PTX but no machine code; build it for a real architecture, such as sm_90")
    return kernels


def _kernels(cubin: Path, resources: str) -> Iterator[Kernel]:
    usage = {name: numbers for name, *numbers in _USAGE.findall(resources)}
    parts: dict[str, dict[str, bytes]] = {}
    with elf.opened(cubin) as binary:
        for section in binary.iter_sections():
            if owned := _OWNED.fullmatch(section.name):
                parts.setdefault(owned[2], {})[owned[1]] = section.data()
    # Only a kernel has a bank of parameters. Any kernel may call the other functions.
    entries = {name for name, own in parts.items() if "nv.constant0" in own}
    callable_code = elf.digest(part for name in parts.keys() - entries for part in parts[name].values())
    arch = re.search(r"(sm_\w+)\.cubin$", cubin.name)
    for name in entries:
        if name not in usage or not arch:
            raise Unreadable(f"cuobjdump did not describe {console.one_line(name, 100)}; use a newer one")
        registers, stack, shared, local = usage[name]
        spill = int(local) + (0 if stack == "UNKNOWN" else int(stack))  # recursion has no bound
        code = elf.digest([*parts[name].values(), callable_code.encode()])
        yield Kernel(name, arch[1], int(registers), spill, int(shared), code)
