"""Building a target against one trial's pins, once for each set of inputs."""
