"""What a caller may write: the command line's options, and the signatures of `gpuvendor_kernels`.

For each command or function, `accepts` may only grow from release to release, and `requires` only shrink.
"""

import importlib.util
import inspect
import sys
from pathlib import Path
from unittest import mock

import click

import gpuvendor
from gpuvendor import cli


def _command(command):
    accepts, requires, position = [], [], 0
    for parameter in command["params"]:
        is_argument = parameter["param_type_name"] == "argument"
        position += is_argument
        arity = 0 if parameter.get("is_flag") else parameter["nargs"]
        for name in [f"argument {position}"] if is_argument else parameter["opts"]:
            accepts.append(f"{name} takes {'any number' if arity < 0 else arity}")
            accepts += [f"{name} may be {choice}" for choice in parameter["type"].get("choices", ())]
            if parameter["multiple"]:
                accepts.append(f"{name} may be repeated")
            if parameter["default"]:
                accepts.append(f"{name} defaults to {parameter['default']}")
            if parameter["required"]:
                requires.append(name)
    return {"accepts": sorted(accepts), "requires": sorted(requires)}


def _commands(name, command):
    yield name, _command(command)
    for word, inner in command.get("commands", {}).items():
        yield from _commands(f"{name} {word}", inner)


def commands():
    context = click.Context(cli.gpuvendor, **cli.gpuvendor.context_settings)
    return dict(_commands("gpuvendor", cli.gpuvendor.to_info_dict(context)))


def _function(function):
    accepts, requires = [], []
    parameters = inspect.signature(function).parameters.values() if inspect.isfunction(function) else ()
    for position, parameter in enumerate(parameters, 1):
        if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            accepts.append(f"{parameter.name} is argument {position}")
        if parameter.kind in (parameter.KEYWORD_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            accepts.append(f"{parameter.name} is a keyword")
        if parameter.default is parameter.empty:
            requires.append(parameter.name)
        else:
            accepts.append(f"{parameter.name} defaults to {parameter.default!r}")
    return {"accepts": accepts, "requires": requires}


def functions():
    """The signatures are in the package's Python half, so the extension module need not be compiled."""
    [source] = Path(gpuvendor.__file__).parent.rglob("gpuvendor_kernels/__init__.py")
    with mock.patch.dict(sys.modules), mock.patch.object(sys, "path", [str(source.parents[1]), *sys.path]):
        for name in [name for name in sys.modules if name.startswith("gpuvendor_kernels")]:
            del sys.modules[name]
        sys.modules["gpuvendor_kernels._native"] = mock.MagicMock()
        # A build installs each family's signatures into the package, and binds them to native functions.
        sys.modules["gpuvendor_kernels._native"].bind = lambda declared, *_: declared
        spec = importlib.util.find_spec("gpuvendor_kernels")
        spec.submodule_search_locations += map(str, source.parents[1].glob("src/*/"))
        package = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(package)
        return {f"gpuvendor_kernels.{name}": _function(getattr(package, name)) for name in package.__all__}
