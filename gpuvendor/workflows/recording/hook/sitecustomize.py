"""Runs at the start of each Python process of a recorded program, which need not have gpuvendor installed.

Once PyTorch is imported, it logs the calls of the operators that are asked for: a line of JSON each, with the
number of such calls so far and their arguments. Of a tensor it keeps the shape, strides and dtype.
"""

from __future__ import annotations

import atexit
import contextlib
import importlib.machinery
import importlib.util
import json
import os
import re
import sys
from collections import Counter
from pathlib import Path
from typing import Any

_FOLDER = Path(os.environ["GPUVENDOR_RECORD_FOLDER"])
_OPERATORS = re.compile(os.environ["GPUVENDOR_RECORD_OPERATORS"])
_calls: Counter[str] = Counter()


def _described(value: Any) -> Any:
    if isinstance(value, sys.modules["torch"].Tensor):
        is_plain = str(value.layout) == "torch.strided" and not value.is_nested
        dtype = str(value.dtype).partition(".")[2]
        return (
            {"shape": [*map(int, value.shape)], "strides": [*map(int, value.stride())], "dtype": dtype}
            if is_plain
            else {}
        )
    if isinstance(value, (list, tuple)):
        return [_described(item) for item in value]
    return value if isinstance(value, (bool, int, float)) else None


def _write(*calls: str) -> None:
    with (_FOLDER / f"torch-{os.getpid()}.jsonl").open("a", encoding="utf-8") as log:
        log.writelines(f"[{_calls[call]}, {call}]\n" for call in calls)


def _note(operator: Any, args: Any, kwargs: Any) -> None:
    names = [argument.name for argument in operator._schema.arguments]
    given = {names[position]: value for position, value in enumerate(args)} | kwargs
    arguments = {name: _described(value) for name, value in given.items()}
    arguments["tf32"] = (
        sys.modules["torch"].backends.cudnn.allow_tf32 if "convolution" in operator.__name__ else None
    )
    call = json.dumps([operator.__name__.partition(".")[0], arguments])
    _calls[call] += 1
    if _calls[call] & (_calls[call] - 1) == 0:  # now and then, so that a program that is killed loses no call
        _write(call)


def _watch_torch() -> None:
    def dispatch(self: Any, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if _OPERATORS.search(operator.__name__):
            with contextlib.suppress(
                Exception
            ):  # whatever it is given, the program must run as it would have
                _note(operator, args, kwargs or {})
        return operator(*args, **(kwargs or {}))

    base = importlib.import_module("torch.utils._python_dispatch").TorchDispatchMode
    type("Recorder", (base,), {"__torch_dispatch__": dispatch})().__enter__()
    atexit.register(lambda: _write(*_calls))


class _TorchFinder:
    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        if name != "torch":
            return None
        sys.meta_path.remove(self)
        spec: Any = importlib.util.find_spec(name)
        sys.meta_path.insert(0, self)  # a program may look for PyTorch long before it imports it
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_watch(module: Any) -> None:
                execute(module)
                _watch_torch()

            spec.loader.exec_module = execute_and_watch
        return spec


sys.meta_path.insert(0, _TorchFinder())
# This file hides the environment's own, if there is one.
_own = importlib.machinery.PathFinder.find_spec(
    __name__, [entry for entry in sys.path if Path(entry) != Path(__file__).parent]
)
if _own and _own.loader:
    _own.loader.exec_module(importlib.util.module_from_spec(_own))
