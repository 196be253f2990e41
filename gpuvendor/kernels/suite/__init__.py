"""The cases of the built-in suite, their references, and the worker that runs them.

A family is a folder. Its `NEEDS` gives the files that it takes from the pins in a cuda, portable or rocm
build, and its `cases` module has what registry.py lists. Only the worker needs the built kernels.
"""

import pkgutil

FAMILIES = tuple(module.name for module in pkgutil.iter_modules(__path__) if module.ispkg)
