"""The instructions of CUDA kernels, as nvdisasm names them.

nvdisasm takes half a minute for a million instructions. So it is shown only one of each form, where a form
is the bits that hold an opcode and the size of an access. A test compares this with a whole disassembly.
"""

import re
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gpuvendor.system import process
from gpuvendor.verdict.model import Access, Instructions

TIMEOUT_SECONDS = 120
INSTRUCTION_BYTES = 16
FIRST_ARCH = 70  # earlier GPUs have another encoding

_LINE = re.compile(r"/\*([0-9a-f]{4,})\*/\s+(?:@\S+\s+)?([\w.]+)")
_ACCESSES = {
    "LD": "loads",
    "LDG": "loads",
    "ST": "stores",
    "STG": "stores",
    "LDS": "shared-memory loads",
    "STS": "shared-memory stores",
}
_ASYNCHRONOUS_COPIES = ("LDGSTS", "UBLKCP", "UTMALDG", "UTMASTG")
# Even an empty kernel loads its stack pointer, and has a loop and padding after its exit.
_WITHOUT_EFFECT = {"LDC", "MOV", "IMAD.MOV.U32", "EXIT", "BRA", "NOP"}


def _forms(words: np.ndarray) -> np.ndarray:
    low, high = words[:, 0], words[:, 1]
    opcode, size, extension = low & 0xFFF, (high >> 8) & 0xFF, (high >> 27) & 1
    return np.asarray(opcode | size << 12 | extension << 20)


def mnemonics(texts: Sequence[bytes], arch: str, nvdisasm: Path) -> list[Counter[str]] | None:
    """How often each of these kernels has each mnemonic. None if nvdisasm cannot tell."""
    if int(re.sub(r"\D", "", arch)) < FIRST_ARCH or any(len(text) % INSTRUCTION_BYTES for text in texts):
        return None
    words = np.frombuffer(b"".join(texts), "<u8").reshape(-1, 2)
    _, examples, form_numbers = np.unique(_forms(words), return_index=True, return_inverse=True)
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(words[examples].tobytes())
        argv: process.Argv = [nvdisasm, "--binary", arch.replace("sm_", "SM"), file.name]
        listing = process.capture(argv, timeout=TIMEOUT_SECONDS).out
    names = {int(address, 16) // INSTRUCTION_BYTES: name for address, name in _LINE.findall(listing)}
    if len(names) != len(examples):
        return None
    ends = np.cumsum([len(text) // INSTRUCTION_BYTES for text in texts])
    counted = []
    for numbers in np.split(form_numbers, ends[:-1]):
        counts: Counter[str] = Counter()
        for number, count in zip(*np.unique(numbers, return_counts=True), strict=True):
            counts[names[number]] += int(count)
        counted.append(counts)
    return counted


def _bits(modifiers: Sequence[str]) -> int:
    sizes = (re.fullmatch(r"[US]?(8|16|64|128|256)", modifier) for modifier in modifiers)
    return next((int(size[1]) for size in sizes if size), 32)


def is_empty(counts: Counter[str]) -> bool:
    return counts.keys() <= _WITHOUT_EFFECT


def summary(counts: Counter[str]) -> Instructions:
    accesses: Counter[tuple[str, int]] = Counter()
    matrix = copies = 0
    for mnemonic, count in counts.items():
        opcode, *modifiers = mnemonic.split(".")
        if opcode in _ACCESSES:
            accesses[_ACCESSES[opcode], _bits(modifiers)] += count
        elif opcode.endswith("MMA"):
            matrix += count
        elif opcode in _ASYNCHRONOUS_COPIES:
            copies += count
    return Instructions(
        count=counts.total() - counts["NOP"],  # which pads a kernel's end
        accesses=tuple(Access(kind, bits, count) for (kind, bits), count in sorted(accesses.items())),
        matrix=matrix,
        asynchronous_copies=copies,
    )
