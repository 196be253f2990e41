"""The GPU kernels in a build's binaries: what each uses, and a digest of its instructions."""

import hashlib
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path

from msgspec.structs import replace

from gpuvendor.errors import Unreadable
from gpuvendor.system import process
from gpuvendor.system.tools import BinaryTools
from gpuvendor.verdict.results import Kernel

_READERS = ("cuda", "rocm")  # the backends that have a module here, which is slow to import


def is_binary(path: Path) -> bool:
    """Whether it is an ELF executable, shared library or object. A link is not, or it would count twice."""
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def read_kernels(
    binaries: Sequence[Path],
    backend: str,
    tools: BinaryTools,
    label: Callable[[str], str] = str,
    link_inputs: Sequence[Path] = (),
) -> tuple[Kernel, ...]:
    """One entry for each name and architecture. Raises Unreadable if any binary's kernels are hidden.

    `label` gives the name by which an object file is listed with its kernels. A kernel that was read only
    from linked files is listed with those `link_inputs` that define it.
    """
    if backend not in _READERS:
        return ()
    from gpuvendor.analysis.machine_code import elf, names

    reader = import_module(f"{__name__}.{backend}").Reader(tools)
    found: list[Kernel] = []
    unlinked = ""
    for path in binaries:
        try:
            with elf.opened(path) as binary:
                objects = (label(str(path)),) if binary["e_type"] == "ET_REL" else ()
                found += (replace(kernel, objects=objects) for kernel in reader.read(path, binary))
        except elf.NotLinked:
            unlinked = f"{path.name}: its machine code is not final until it is linked"
        except Unreadable as error:
            raise Unreadable(f"{path.name}: {error}") from None
    if unlinked and not found:
        raise Unreadable(unlinked)
    readable = names.readable({kernel.name for kernel in found})
    found = reader.with_instructions(_with_link_inputs(found, link_inputs, label))
    copies: dict[tuple[str, str], list[Kernel]] = {}
    for kernel in found:
        copies.setdefault((readable[kernel.name], kernel.arch), []).append(kernel)
    return tuple(_merged(*key, copies[key]) for key in sorted(copies))


def _with_link_inputs(
    kernels: list[Kernel], inputs: Sequence[Path], label: Callable[[str], str]
) -> list[Kernel]:
    """The host function that launches a kernel has the kernel's own symbol."""
    unplaced = {kernel.name for kernel in kernels} - {kernel.name for kernel in kernels if kernel.objects}
    if not unplaced:
        return kernels
    holders: dict[str, tuple[str, ...]] = {}
    for path in inputs:
        listing = process.capture(["nm", "--defined-only", "--portability", path]).out
        for symbol in unplaced.intersection(line.partition(" ")[0] for line in listing.splitlines()):
            holders[symbol] = (*holders.get(symbol, ()), label(str(path)))
    return [replace(kernel, objects=holders.get(kernel.name, kernel.objects)) for kernel in kernels]


def _merged(name: str, arch: str, copies: list[Kernel]) -> Kernel:
    """A template is compiled anew in each file that uses it. The worst copy counts, and any that changes."""
    counted = [copy.instructions for copy in copies if copy.instructions]
    return Kernel(
        name,
        arch,
        registers=max(copy.registers for copy in copies),
        spill=max(copy.spill for copy in copies),
        shared=max(copy.shared for copy in copies),
        code=hashlib.sha256(" ".join(sorted({copy.code for copy in copies})).encode()).hexdigest(),
        instructions=max(counted, key=lambda instructions: instructions.count, default=None),
        objects=tuple(sorted({path for copy in copies for path in copy.objects})),
        is_empty=all(copy.is_empty for copy in copies),
    )
