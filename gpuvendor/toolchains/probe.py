"""Prints the GPUs that a program would see, as JSON: `probe.py cuda`, or `probe.py rocm LIBRARY_FOLDER`.

It asks the runtime, which knows the container's devices and every *_VISIBLE_DEVICES variable. It is a
script, so that a bad driver harms no one else.
"""

import ctypes
import glob
import json
import os
import re
import sys
import uuid
from collections.abc import Iterator

_MAJOR, _MINOR = 75, 76  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_*
_NAME_BYTES = 256
_PROPERTY_BYTES = 1 << 14  # more than any release's hipDeviceProp_t

Row = tuple[str, str, str, int, str]  # the fields of a Gpu


class _Library:
    def __init__(self, file: str, what: str) -> None:
        self.what = what
        try:
            self.library = ctypes.CDLL(file)
        except OSError:
            sys.exit(f"{what} is not installed")

    def call(self, function: str, *args: object) -> None:
        if code := getattr(self.library, function)(*args):
            sys.exit(f"{self.what} shows no usable GPU (error {code} from {function})")

    def newest(self, *functions: str) -> str:
        return next((name for name in functions if hasattr(self.library, name)), functions[-1])

    def number(self, function: str, *args: object) -> int:
        value = ctypes.c_uint64()
        self.call(function, ctypes.byref(value), *args)
        return value.value

    def filled(self, function: str, size: int, *args: object) -> bytes:
        buffer = ctypes.create_string_buffer(size)
        self.call(function, buffer, *args)
        return buffer.raw

    def text(self, function: str, device: int) -> str:
        return self.filled(function, _NAME_BYTES, _NAME_BYTES, device).partition(b"\0")[0].decode()


def cuda() -> Iterator[Row]:
    driver = _Library("libcuda.so.1", "the NVIDIA driver")
    driver.call("cuInit", 0)
    version = driver.number("cuDriverGetVersion")
    release = f"CUDA {version // 1000}.{version % 1000 // 10}"
    for ordinal in range(driver.number("cuDeviceGetCount")):
        device = driver.number("cuDeviceGet", ordinal)
        # The first version gives every MIG slice the UUID of its whole GPU.
        identity = uuid.UUID(
            bytes=driver.filled(driver.newest("cuDeviceGetUuid_v2", "cuDeviceGetUuid"), 16, device)
        )
        arch = "".join(str(driver.number("cuDeviceGetAttribute", part, device)) for part in (_MAJOR, _MINOR))
        memory = driver.number("cuDeviceTotalMem_v2", device)
        yield driver.text("cuDeviceGetName", device), f"sm_{arch}", f"GPU-{identity}", memory, release


def rocm(folder: str) -> Iterator[Row]:
    files = sorted(glob.glob(f"{glob.escape(folder)}/libamdhip64.so*"))  # noqa: PTH207
    runtime, addresses = _Library(files[0] if files else "libamdhip64.so", "the HIP runtime"), []
    ask = runtime.newest("hipGetDevicePropertiesR0600", "hipGetDeviceProperties")
    for device in range(runtime.number("hipGetDeviceCount")):
        # The structure's layout varies, but gcnArchName is its only text of this form after the name.
        named = re.search(
            rb"gfx[0-9a-f]+(:\w+[+-])*(?=\0)", runtime.filled(ask, _PROPERTY_BYTES, device)[_NAME_BYTES:]
        )
        arch = named[0].decode() if named else "unknown"
        addresses.append(address := runtime.text("hipDeviceGetPCIBusId", device))
        identity = f"{address}-{addresses.count(address)}"  # the partitions of one GPU may share all else
        name, memory = runtime.text("hipDeviceGetName", device), runtime.number("hipDeviceTotalMem", device)
        yield name or f"AMD {arch}", arch, identity, memory, f"amdgpu {os.uname().release}"


if __name__ == "__main__":
    json.dump(list(rocm(sys.argv[2]) if sys.argv[1] == "rocm" else cuda()), sys.stdout)
