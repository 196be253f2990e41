"""The smoke, perf and static gates."""
