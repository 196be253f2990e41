"""What nvidia-smi says of a GPU. It is asked before and after the checks, so it disturbs no timing."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager

from gpuvendor.system import process
from gpuvendor.toolchains.base import Gpu

_BUSY_PERCENT = 10
_LOAD_SECONDS = 1.0  # the load is a mean over at most this long
# The flags clear within a second of the work's end, so only the counters show what happened during it.
_COUNTERS = {
    "sw_power_cap": "its power cap",
    "sw_thermal_slowdown": "heat",
    "hw_thermal_slowdown": "overheating",
    "hw_power_brake_slowdown": "the power brake",
}
_FLAGS = {0x4: "its power cap", 0x8: "a hardware slowdown", 0x60: "heat", 0x80: "the power brake"}
_LEAST_SECONDS = 0.1


def _ask(gpu: Gpu, *fields: str) -> list[str]:
    """An empty answer for each field if the driver does not know one of them."""
    query = [
        "nvidia-smi",
        f"--id={gpu.uuid}",
        f"--query-gpu={','.join(fields)}",
        "--format=csv,noheader,nounits",
    ]
    answer = process.capture(query, timeout=30) if shutil.which("nvidia-smi") else None
    values = answer.out.strip().split(", ") if answer and not answer.code else []
    return values if len(values) == len(fields) else [""] * len(fields)


def driver(gpu: Gpu) -> str:
    [version] = _ask(gpu, "driver_version")
    return f"{version} ({gpu.driver})" if version else gpu.driver


def busy(gpu: Gpu, when: str) -> list[str]:
    """A load is read twice, since the first reading may be of our own work, or of the run we waited for."""
    for pause in (0, _LOAD_SECONDS):
        time.sleep(pause)
        [load] = _ask(gpu, "utilization.gpu")
        if not load.isdecimal():
            return ["nvidia-smi gave no load, so other work on the GPU was not looked for"]
        if int(load) <= _BUSY_PERCENT:
            return []
    return [f"other work kept the GPU {load}% busy {when}"]


def _throttled_seconds(gpu: Gpu) -> dict[str, float]:
    counts = _ask(gpu, *(f"clocks_event_reasons_counters.{name}" for name in _COUNTERS))
    pairs = zip(_COUNTERS.values(), counts, strict=True)
    return {cause: int(count) / 1e6 for cause, count in pairs if count.isdecimal()}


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
    if not spent:
        [mask] = _ask(gpu, "clocks_throttle_reasons.active")
        bits = int(mask, 16) if mask.startswith("0x") else 0
        notes += [
            f"the GPU was throttled by {cause} when the timing of {target} ended"
            for bit, cause in _FLAGS.items()
            if bits & bit
        ]
        notes.append("nvidia-smi gave no count of throttling, so any during the timing was not seen")
