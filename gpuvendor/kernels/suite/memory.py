"""GPU tensors without a tensor library.

Each lies between two guard zones of NaN, and its gaps hold NaN too: a stray read poisons the result,
and a stray write is seen.
"""

import ctypes
from contextlib import suppress
from types import ModuleType

import numpy as np

from gpuvendor.kernels.suite.case import Tensor
from gpuvendor.kernels.suite.precision import NUMPY_TYPES, Array, Dtype

_GUARD_BYTES = 1024  # a few rows of a tile; keeps the allocator's alignment
_POISON = 0xFF  # NaN in every floating-point type
_DLPACK_CODES: dict[Dtype, int] = {"i32": 0, "i64": 0, "fp32": 2, "fp16": 2, "bf16": 4, "fp8": 10}
_CAPSULE_NAME = b"dltensor"

_new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)


class _ManagedTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
    )


class Capsule:
    """A DLPack description of memory that someone else owns. `handle` is valid while this object lives."""

    def __init__(self, tensor: Tensor, address: int, device_type: int, device: int = 0) -> None:
        dims = ctypes.c_int64 * len(tensor.shape)
        self.fields = _ManagedTensor(
            data=address,
            device_type=device_type,
            device=device,
            rank=len(tensor.shape),
            code=_DLPACK_CODES[tensor.dtype],
            bits=8 * NUMPY_TYPES[tensor.dtype].itemsize,
            lanes=1,
            shape=dims(tensor.shape[0] * tensor.repeat, *tensor.shape[1:]),
            strides=dims(*tensor.strides),
        )
        self.handle: object = _new_capsule(ctypes.addressof(self.fields), _CAPSULE_NAME, None)


class Buffer:
    def __init__(self, native: ModuleType, tensor: Tensor) -> None:
        self._native = native
        self.tensor = tensor
        self._type = NUMPY_TYPES[tensor.dtype]
        self._start = _GUARD_BYTES + tensor.offset * self._type.itemsize
        self._bytes = tensor.nbytes * tensor.repeat
        self._base: int = native.allocate(self._start + self._bytes + _GUARD_BYTES)
        self.address = self._base + self._start
        self.capsule = Capsule(tensor, self.address, native.DEVICE_TYPE)

    def release(self) -> None:
        with suppress(RuntimeError):  # after a fault in a kernel, which has been reported
            self._native.release(self._base)

    def reset(self, values: Array | None) -> None:
        """Poison the guards and the tensor, and then write `values`, if any, into each copy."""
        self._native.fill(self._base, _POISON, self._start + self._bytes + _GUARD_BYTES)
        if values is not None:
            host = np.full(self.tensor.nbytes, _POISON, np.uint8)
            self._elements(host)[...] = values.astype(self._type)
            self.tile(host.view(self._type))

    def tile(self, pattern: Array) -> None:
        """Fill the tensor with copies of `pattern`, doubling on the GPU: to draw it all takes seconds."""
        host = pattern.astype(self._type, copy=False)
        done = min(host.nbytes, self._bytes)
        self._native.copy(self.address, host.ctypes.data, done)
        while more := min(done, self._bytes - done):
            self._native.copy(self.address + done, self.address, more)
            done += more

    def read(self, copy: int = 0) -> tuple[Array, bool]:
        """The values of one copy, and whether its gaps and the guards that touch it are as they were."""
        before = self._start if copy == 0 else 0
        after = _GUARD_BYTES if copy == self.tensor.repeat - 1 else 0
        host = np.empty(before + self.tensor.nbytes + after, np.uint8)
        self._native.copy(host.ctypes.data, self.address + copy * self.tensor.nbytes - before, host.size)
        elements = self._elements(host[before : host.size - after])
        values = elements.copy()
        elements.view(f"i{self._type.itemsize}")[...] = -1  # every byte is poison
        return values, bool((host == _POISON).all())

    def _elements(self, memory: Array) -> Array:
        """A view of one copy's bytes, in the tensor's shape and without its gaps."""
        whole = memory.view(self._type).reshape(self.tensor.stored_shape)
        return whole.transpose(np.argsort(self.tensor.axes))[tuple(map(slice, self.tensor.shape))]
