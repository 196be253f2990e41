"""Loads the extension module, and the NVIDIA libraries that it needs but the system loader cannot find."""

import ctypes
import importlib
import re
import sys
from pathlib import Path


def load_native() -> None:
    """Import `_native`. The loader's own search comes first, so that LD_LIBRARY_PATH decides."""
    tried: set[str] = set()
    while True:
        try:
            importlib.import_module("gpuvendor_kernels._native")
            return
        except ImportError as error:
            missing = re.match(r"(lib[\w.+-]+): cannot open shared object file", str(error))
            if not missing:
                raise
            name = missing[1]
            found = (path for entry in sys.path for path in sorted(Path(entry).glob(f"nvidia/*/lib/{name}")))
            library = next(found, None)
            if library is None or name in tried:
                raise ImportError(
                    f"gpuvendor_kernels needs {name}: install the package that has it, "
                    "or put its folder on LD_LIBRARY_PATH"
                ) from error
            tried.add(name)
            ctypes.CDLL(str(library))


load_native()
