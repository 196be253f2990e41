"""Where a cell's checks run. Each executor is given a `Job`, and gives back the same results."""

from gpuvendor.config.settings import Cell
from gpuvendor.executors import here
from gpuvendor.executors.job import Executor


def for_cell(cell: Cell) -> Executor:
    if not cell.slurm:
        return here
    from gpuvendor.executors import slurm  # submitit is slow to import

    return slurm
