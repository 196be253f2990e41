"""What runs in a compiler's place while a build is recorded. It imports only the standard library."""
