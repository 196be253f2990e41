"""The built-in suite: kernels as source in `native`; their cases and worker in `suite`."""
