"""Prints the GPUs that the NVIDIA driver shows, as JSON. A script, so that a bad driver harms no one else."""

import ctypes
import json
import sys
import uuid

_MAJOR, _MINOR = 75, 76  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_*


def main() -> None:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        sys.exit("the NVIDIA driver is not installed")

    def call(function: str, *args: object) -> None:
        if code := getattr(driver, function)(*args):
            sys.exit(f"the NVIDIA driver shows no usable GPU (error {code} from {function})")

    def number(function: str, *args: object) -> int:
        value = ctypes.c_uint64()
        call(function, ctypes.byref(value), *args)
        return value.value

    call("cuInit", 0)
    version, found = number("cuDriverGetVersion"), []
    release = f"CUDA {version // 1000}.{version % 1000 // 10}"
    for device in (number("cuDeviceGet", ordinal) for ordinal in range(number("cuDeviceGetCount"))):
        name, identity = ctypes.create_string_buffer(256), ctypes.create_string_buffer(16)
        call("cuDeviceGetName", name, len(name), device)
        call("cuDeviceGetUuid", identity, device)
        arch = "".join(str(number("cuDeviceGetAttribute", part, device)) for part in (_MAJOR, _MINOR))
        memory, unique = number("cuDeviceTotalMem_v2", device), f"GPU-{uuid.UUID(bytes=identity.raw)}"
        found.append([name.value.decode(), f"sm_{arch}", unique, memory, release])
    json.dump(found, sys.stdout)


if __name__ == "__main__":
    main()
