"""Which trials a command asks for, and running them."""
