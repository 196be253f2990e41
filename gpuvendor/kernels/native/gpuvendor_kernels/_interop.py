"""The binding's slow paths, for tensor types without DLPack's table of C functions."""

import sys
from typing import Any

_CUDA_DEVICE_TYPES = (2, 13)
_ROCM_DEVICE_TYPE = 10
# DLPack forbids 0 for CUDA's default stream, as ambiguous.
_CUDA_LEGACY_STREAM = 1


def handle_of(stream: Any) -> int:
    """The address of a stream given as an integer, or as PyTorch's, CuPy's or cuda.core's object."""
    if isinstance(stream, int):
        return stream
    for attribute in ("cuda_stream", "ptr"):
        if hasattr(stream, attribute):
            return int(getattr(stream, attribute))
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    raise TypeError(f"stream must be a stream or its address, not {type(stream).__name__}")


def current_stream(tensor: Any) -> int:
    """The stream on which the tensor's library would run its next operation."""
    cupy, torch = sys.modules.get("cupy"), sys.modules.get("torch")
    if cupy and isinstance(tensor, cupy.ndarray):
        return int(cupy.cuda.get_current_stream(tensor.device.id).ptr)
    if torch and isinstance(tensor, torch.Tensor) and tensor.is_cuda:
        return int(torch.cuda.current_stream(tensor.device).cuda_stream)
    return 0


def export(name: str, tensor: Any, stream: int) -> object:
    """The tensor as a DLPack capsule, ready for use on `stream`."""
    if not hasattr(tensor, "__dlpack__"):
        raise TypeError(f"{name} must be a GPU tensor that supports DLPack, not {type(tensor).__name__}")
    device_type = tensor.__dlpack_device__()[0]
    if device_type in _CUDA_DEVICE_TYPES:
        return tensor.__dlpack__(stream=stream or _CUDA_LEGACY_STREAM)
    if device_type == _ROCM_DEVICE_TYPE:
        return tensor.__dlpack__(stream=stream)
    raise ValueError(f"{name} is on the CPU or another device that is not a GPU")
