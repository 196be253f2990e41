"""The edges that every step shares: processes, git, files, the cache and the terminal."""
