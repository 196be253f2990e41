"""Replaces each `def` in a family's module with the native function of the same name and parameters."""

import importlib
import inspect
import pkgutil
from collections.abc import Callable
from pathlib import Path

from . import _libraries, _native  # noqa: F401  (_libraries loads what _native needs)


def _bound(declared: Callable[..., None], family: str) -> Callable[..., None]:
    parameters = [p.replace(annotation=p.empty) for p in inspect.signature(declared).parameters.values()]
    doc = f"{declared.__name__}{inspect.Signature(parameters)}\n--\n\n{inspect.getdoc(declared)}"
    positional = sum(p.kind is not p.KEYWORD_ONLY for p in parameters)
    defaults = {p.name: p.default for p in parameters if p.default is not p.empty}

    def left_out(*args: object, **kwargs: object) -> None:
        raise _native.UnsupportedError(f"this build of the kernels leaves out the {family} family")

    return _native.bind(declared, doc, tuple(p.name for p in parameters), positional, defaults) or left_out


for family in (module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])):
    if not family.startswith("_"):
        module = importlib.import_module(f"{__package__}.{family}")
        for name, declared in inspect.getmembers(module, inspect.isfunction):
            setattr(module, name, _bound(declared, family))
