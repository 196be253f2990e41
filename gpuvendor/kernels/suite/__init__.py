"""The cases of the built-in suite, their references, and the worker that runs them.

Only the worker needs the built kernels, and it needs nothing from the rest of gpuvendor.
"""
