"""Running a cell's checks on another machine than the one that built it: from a bundle, or through Slurm."""
