"""How two builds of a target differ."""

from gpuvendor.verdict.model import BuildChange, KernelChange, Usage
from gpuvendor.verdict.results import Artifacts, Kernel


def compare(target: str, old: Artifacts, new: Artifacts) -> BuildChange:
    unread = new.unread or old.unread
    known = set(old.warnings)
    return BuildChange(
        target=target,
        old_seconds=old.seconds,
        new_seconds=new.seconds,
        old_size=old.size,
        new_size=new.size,
        kernels=() if unread else _kernels(old, new),
        new_warnings=tuple(warning for warning in new.warnings if warning not in known),
        unread=unread,
    )


def new_spills(change: BuildChange) -> list[tuple[str, str]]:
    """A case and a detail for each kernel that spills more than it did. A new kernel had no spill."""
    spills = []
    for kernel in change.kernels:
        if kernel.new and kernel.new.spill > (kernel.old.spill if kernel.old else 0):
            was = f"was {kernel.old.spill}" if kernel.old else "a new kernel"
            detail = f"spills {kernel.new.spill} bytes a thread to local memory ({was})"
            spills.append((f"spill/{kernel.arch}/{kernel.name}", detail))
    return spills


def _kernels(old: Artifacts, new: Artifacts) -> tuple[KernelChange, ...]:
    before, after = ({(kernel.name, kernel.arch): kernel for kernel in side.kernels} for side in (old, new))
    return tuple(
        KernelChange(*key, _usage(before.get(key)), _usage(after.get(key)), before.get(key) == after.get(key))
        for key in sorted(before.keys() | after.keys())
    )


def _usage(kernel: Kernel | None) -> Usage | None:
    return Usage(kernel.registers, kernel.spill, kernel.shared) if kernel else None
