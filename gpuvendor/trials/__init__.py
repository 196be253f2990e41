"""Staging, building and checking trials. They observe, and leave the judging to `verdict`."""
