"""Writing manifests: for the pins that a repository already has, and for a new dependency."""
