"""Convolution, attention and indexing kernels for any GPU tensor that supports DLPack.

Every function writes into tensors that the caller provides, and returns without waiting for the GPU. It runs
on `stream` (a stream object or its address), by default the current stream of the tensors' library.
A wrong dtype raises TypeError; a wrong shape, stride or device ValueError; and a valid call for which this
build has no kernel UnsupportedError.
"""

import json
from pathlib import Path
from typing import Any

from . import _binding  # noqa: F401  (must come first)
from ._native import UnsupportedError

# CMake installs each family's src/FAMILY/FAMILY.py here. The first three are also exported by name.
from .conv import conv_backward_data, conv_backward_weight, conv_forward  # type: ignore[import-not-found]
from .indexing import check_indices, gather, scatter  # type: ignore[import-not-found]
from .sdpa import sdpa_backward, sdpa_forward  # type: ignore[import-not-found]

__all__ = [
    "UnsupportedError",
    "check_indices",
    "conv_backward_data",
    "conv_backward_weight",
    "conv_forward",
    "gather",
    "pins",
    "scatter",
    "sdpa_backward",
    "sdpa_forward",
]


def pins() -> Any:
    """The pins that this wheel was built against, as gpuvendor recorded them."""
    path = Path(__file__).with_name("pins.json")
    return json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}
