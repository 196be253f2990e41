"""Putting a pin in a tree."""

# Set for the hooks of `bump --commit`. It holds the state folder that the running command has locked.
COMMITTING = "GPUVENDOR_COMMITTING"
