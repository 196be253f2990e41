"""What NVML says of a GPU. It is asked before and after the checks, so it disturbs no timing."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import pynvml

from gpuvendor.toolchains.base import Gpu, Watch

_BUSY_PERCENT = 10
_LOAD_SECONDS = 1.0  # the load is a mean over at most this long
# The flags clear within a second of the work's end, so only the counters show what happened during it.
_COUNTERS = {
    "its power cap": pynvml.NVML_FI_DEV_CLOCKS_EVENT_REASON_SW_POWER_CAP,
    "heat": pynvml.NVML_FI_DEV_CLOCKS_EVENT_REASON_SW_THERM_SLOWDOWN,
    "overheating": pynvml.NVML_FI_DEV_CLOCKS_EVENT_REASON_HW_THERM_SLOWDOWN,
    "the power brake": pynvml.NVML_FI_DEV_CLOCKS_EVENT_REASON_HW_POWER_BRAKE_SLOWDOWN,
}
_FLAGS = {0x4: "its power cap", 0x8: "a hardware slowdown", 0x60: "heat", 0x80: "the power brake"}
_LEAST_SECONDS = 0.1


def _ask(gpu: Gpu | None, question: Callable[[Any], Any]) -> Any:
    """None if the driver cannot answer, as for a MIG slice."""
    try:
        pynvml.nvmlInit()
        return question(gpu and pynvml.nvmlDeviceGetHandleByUUID(gpu.uuid))
    except pynvml.NVMLError:
        return None


def driver(gpu: Gpu) -> str:
    version = _ask(None, lambda _: pynvml.nvmlSystemGetDriverVersion())
    return f"{version} ({gpu.driver})" if version else gpu.driver


def busy(gpu: Gpu, when: str) -> list[str]:
    """A load is read twice, since the first reading may be of our own work, or of the run we waited for."""
    for pause in (0, _LOAD_SECONDS):
        time.sleep(pause)
        if (load := _ask(gpu, pynvml.nvmlDeviceGetUtilizationRates)) is None:
            return ["the driver reports no load, so other work on the GPU would go unnoticed"]
        if load.gpu <= _BUSY_PERCENT:
            return []
    return [f"other work kept the GPU {load.gpu}% busy {when}"]


def _throttled_seconds(gpu: Gpu) -> dict[str, float]:
    fields = _ask(gpu, lambda device: pynvml.nvmlDeviceGetFieldValues(device, list(_COUNTERS.values())))
    pairs = zip(_COUNTERS, fields or (), strict=False)
    return {cause: field.value.ullVal / 1e9 for cause, field in pairs if not field.nvmlReturn}


@contextmanager
def throttling(gpu: Gpu, target: str, notes: list[str]) -> Iterator[None]:
    """Adds to the notes what held the clocks down during the block."""
    before, started = _throttled_seconds(gpu), time.monotonic()
    yield
    after, whole = _throttled_seconds(gpu), time.monotonic() - started
    spent = {cause: after[cause] - before[cause] for cause in before if cause in after}
    notes += [
        f"the GPU was throttled by {cause} for {seconds:.1f} of the {whole:.1f} s in which {target} was timed"
        for cause, seconds in spent.items()
        if seconds >= _LEAST_SECONDS
    ]
    if "heat" not in spent:  # an older driver counts only the power cap
        flags = _ask(gpu, pynvml.nvmlDeviceGetCurrentClocksEventReasons) or 0
        notes += [
            f"the GPU was throttled by {cause} when the timing of {target} ended"
            for bit, cause in _FLAGS.items()
            if flags & bit and cause not in spent
        ]
        notes.append("the driver does not count all throttling, so some may have gone unnoticed")


class Nvml(Watch):
    gpu: Gpu

    def driver(self) -> str:
        return driver(self.gpu)

    def busy(self, when: str) -> list[str]:
        return busy(self.gpu, when)

    @contextmanager
    def throttling(self, target: str, notes: list[str]) -> Iterator[None]:
        with throttling(self.gpu, target, notes):
            yield
