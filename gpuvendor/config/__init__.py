"""Typed models of manifests and gpuvendor.yaml, read with their places and edited in place."""
