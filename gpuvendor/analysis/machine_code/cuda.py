"""CUDA kernels. cuobjdump unpacks each cubin and states its resources; the code is in its sections."""

import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from elftools.elf.elffile import ELFFile
from msgspec.structs import replace

from gpuvendor.analysis.machine_code import elf
from gpuvendor.errors import Unreadable
from gpuvendor.system import console, process
from gpuvendor.system.tools import BinaryTools
from gpuvendor.verdict.results import Kernel

TIMEOUT_SECONDS = 600

_USAGE = re.compile(r"Function (\S+):\s+REG:(\d+) STACK:(\d+|UNKNOWN) SHARED:(\d+) LOCAL:(\d+)")
_OWNED = re.compile(r"\.(text|nv\.constant\d+)\.(.+)")


class Code(NamedTuple):
    digest: str
    text: bytes


def kernels_in(cubin: bytes) -> dict[str, Code]:
    """By symbol. Raises Unreadable."""
    parts: dict[str, dict[str, bytes]] = {}
    for name, data in elf.sections(cubin).items():
        if owned := _OWNED.fullmatch(name):
            parts.setdefault(owned[2], {})[owned[1]] = data
    # Only a kernel has a bank of parameters. Any kernel may call the other functions.
    entries = {name for name, own in parts.items() if "nv.constant0" in own}
    callable_code = elf.digest(part for name in parts.keys() - entries for part in parts[name].values())
    return {
        name: Code(elf.digest([*parts[name].values(), callable_code.encode()]), parts[name].get("text", b""))
        for name in entries
    }


class Reader:
    def __init__(self, tools: BinaryTools) -> None:
        self.tools = tools
        self.texts: dict[str, dict[str, bytes]] = {}  # by architecture and digest

    def read(self, path: Path, binary: ELFFile) -> list[Kernel]:
        sections, cuobjdump = elf.section_names(binary), self.tools.unpacker
        if binary["e_machine"] != "EM_CUDA" and ".nv_fatbin" not in sections:
            if "__nv_relfatbin" in sections:  # its stack and shared memory read as zero until then
                raise elf.NotLinked
            return []
        if cuobjdump is None:
            raise Unreadable("reading its kernels needs cuobjdump; install the nvidia-cuda-cuobjdump wheel")
        with tempfile.TemporaryDirectory() as folder:

            def dump(*args: str | Path) -> str:
                argv = [cuobjdump.absolute(), *args]
                done = process.capture(argv, cwd=Path(folder), timeout=TIMEOUT_SECONDS)
                if done.code:
                    raise Unreadable(f"cuobjdump failed: {console.one_line(done.err) or done.ending}")
                return done.out

            dump("--extract-elf", "all", path.absolute())
            cubins = sorted(Path(folder).iterdir())
            kernels = [
                kernel for cubin in cubins for kernel in self._kernels(cubin, dump("-res-usage", cubin))
            ]
            if not kernels and ".entry" in dump("--dump-ptx", path.absolute()):
                remedy = "build it for a real architecture, such as sm_90"
                raise Unreadable(f"holds PTX but no machine code; {remedy}")
        return kernels

    def _kernels(self, cubin: Path, resources: str) -> Iterator[Kernel]:
        usage = {name: numbers for name, *numbers in _USAGE.findall(resources)}
        arch = re.search(r"(sm_\w+)\.cubin$", cubin.name)
        for name, code in kernels_in(cubin.read_bytes()).items():
            if name not in usage or not arch:
                raise Unreadable(f"cuobjdump did not describe {console.one_line(name, 100)}; use a newer one")
            registers, stack, shared, local = usage[name]
            spill = int(local) + (0 if stack == "UNKNOWN" else int(stack))  # recursion has no bound
            self.texts.setdefault(arch[1], {})[code.digest] = code.text
            yield Kernel(name, arch[1], int(registers), spill, int(shared), code.digest)

    def with_instructions(self, kernels: list[Kernel]) -> list[Kernel]:
        """All at once, since nvdisasm takes most of a second to start."""
        if not (kernels and self.tools.disassembler):
            return kernels
        from gpuvendor.analysis.machine_code import sass  # which imports NumPy

        counted = {}
        for arch, texts in self.texts.items():
            mnemonics = sass.mnemonics(list(texts.values()), arch, self.tools.disassembler)
            for digest, counts in zip(texts, mnemonics or (), strict=False):
                counted[arch, digest] = counts

        def described(kernel: Kernel) -> Kernel:
            if not (counts := counted.get((kernel.arch, kernel.code))):
                return kernel
            return replace(kernel, instructions=sass.summary(counts), is_empty=sass.is_empty(counts))

        return list(map(described, kernels))
