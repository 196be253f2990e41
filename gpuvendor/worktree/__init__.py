"""Putting a pin in a tree."""
