"""From results to findings to a verdict. Nothing here reads or writes anything."""
