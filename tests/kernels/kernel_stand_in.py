"""Stands in for `gpuvendor_kernels`: a float32 gather in host memory, with faults that a test plants."""

import ctypes
import os
import sys

import numpy as np

_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_int64), ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
FAULT = os.environ.get("STAND_IN_FAULT", "")
DEVICE_TYPE = 1
_native = sys.modules[__name__]
_blocks = {}
_launches = []
copy, fill = ctypes.memmove, ctypes.memset


class UnsupportedError(RuntimeError):
    pass


def _array(capsule, element, rank):
    fields = _capsule_pointer(capsule, b"dltensor")
    shape = ctypes.cast(fields[3], ctypes.POINTER(ctypes.c_int64))[:rank]
    return np.ctypeslib.as_array(ctypes.cast(fields[0], ctypes.POINTER(element)), shape)


def gather(table, index, out):
    _launches.append(None)
    os.write(1, b"noise from a native library\n")
    errors = {"unsupported": UnsupportedError, "memory": MemoryError, "error": RuntimeError}
    if FAULT in errors:
        raise errors[FAULT]("planted\nhere")
    table, out = (_array(tensor, ctypes.c_float, 2) for tensor in (table, out))
    rows = table[_array(index, ctypes.c_int64, 1)]
    written = len(out) - (FAULT == "unwritten")
    out[:written] = rows[:written]
    if FAULT == "wrong" or (FAULT == "unsteady" and len(_launches) > 1):
        out[0, 0] += 1
    if FAULT == "input":
        table[0, 0] += 1
    if FAULT in ("before", "after"):
        fill(out.ctypes.data + (-1 if FAULT == "before" else out.nbytes), 0, 1)


def check_indices():
    if FAULT == "index":
        raise IndexError("index 7 was out of range")


def device():
    if FAULT == "no-gpu":
        raise RuntimeError("no GPU here")
    return {"name": "stand-in", "arch": "none", "driver": "none"}


def allocate(size):
    block = np.zeros(size, np.uint8)
    _blocks[block.ctypes.data] = block
    return block.ctypes.data


def release(address):
    del _blocks[address]


def synchronize():
    if FAULT == "sticky":
        raise RuntimeError("an illegal memory access")


def set_knob(name, value):
    pass


def newest_plan():
    return {"engine": "plain", "seconds": 0.25, "workspace": 64 * len(_blocks)}


def start_timer():
    _launches.clear()


def stop_timer():
    return float(len(_launches))
