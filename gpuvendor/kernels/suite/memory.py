"""GPU tensors without a tensor library.

Each lies between two guard zones of NaN: a stray read poisons the result, and a stray write is seen.
"""

import ctypes
from types import ModuleType

import numpy as np

from gpuvendor.kernels.suite.case import Tensor
from gpuvendor.kernels.suite.precision import NUMPY_TYPES, Array, Dtype

_GUARD_BYTES = 1024  # a few rows of a tile; keeps the allocator's alignment
_POISON = 0xFF  # NaN in every floating-point type
_DLPACK_CODES: dict[Dtype, int] = {"i32": 0, "i64": 0, "fp32": 2, "fp16": 2, "bf16": 4}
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
            shape=dims(*tensor.shape),
            strides=dims(*tensor.strides),
        )
        self.handle: object = _new_capsule(ctypes.addressof(self.fields), _CAPSULE_NAME, None)


class Buffer:
    def __init__(self, native: ModuleType, tensor: Tensor) -> None:
        self._native = native
        self._tensor = tensor
        self._type = NUMPY_TYPES[tensor.dtype]
        self._start = _GUARD_BYTES + tensor.offset * self._type.itemsize
        self._size = self._start + tensor.nbytes + _GUARD_BYTES
        self._base: int = native.allocate(self._size)
        self.address = self._base + self._start
        self.capsule = Capsule(tensor, self.address, native.DEVICE_TYPE)

    def release(self) -> None:
        self._native.release(self._base)

    def reset(self, values: Array | None) -> None:
        """Poison the guards and the tensor, and then write `values`, if any."""
        self._native.fill(self._base, _POISON, self._size)
        if values is not None:
            host = np.ascontiguousarray(values.transpose(self._tensor.axes), dtype=self._type)
            self._native.copy(self.address, host.ctypes.data, self._tensor.nbytes)

    def tile(self, pattern: Array) -> None:
        """Fill the tensor with copies of `pattern`, doubling on the GPU: to draw it all takes seconds."""
        host = pattern.astype(self._type)
        done = min(host.nbytes, self._tensor.nbytes)
        self._native.copy(self.address, host.ctypes.data, done)
        while more := min(done, self._tensor.nbytes - done):
            self._native.copy(self.address + done, self.address, more)
            done += more

    def read(self) -> tuple[Array, bool]:
        """The values, and whether both guards are as they were."""
        host = np.empty(self._size, np.uint8)
        self._native.copy(host.ctypes.data, self._base, self._size)
        before, data, after = np.split(host, [self._start, self._start + self._tensor.nbytes])
        axes = self._tensor.axes
        values = data.view(self._type).reshape([self._tensor.shape[axis] for axis in axes])
        intact = bool((before == _POISON).all() and (after == _POISON).all())
        return values.transpose(np.argsort(axes)), intact
