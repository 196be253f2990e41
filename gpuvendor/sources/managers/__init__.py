"""The tools that own a project's environment. Each module handles one kind of file, as a `Manager`."""

import importlib
from typing import TYPE_CHECKING

from gpuvendor.config.environment import Environment, kind_of

if TYPE_CHECKING:
    from gpuvendor.sources.managers.base import Manager
    from gpuvendor.sources.project_files import Files


def of(files: "Files", environment: Environment) -> "Manager":
    """The manager of an environment, in one state of the project. `config.environment` names the modules."""
    manager: type[Manager] = importlib.import_module(f"{__name__}.{kind_of(environment.file)}").MANAGER
    return manager(files, environment)
