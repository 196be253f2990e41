"""Facts about a build that need no GPU: its errors, its warnings and its machine code."""
