"""bump, compare, verify, bisect and local work. They differ only in which trials they ask for."""
