"""The folders and variables that a built trial runs with."""
