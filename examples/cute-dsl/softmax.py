"""The softmax of each row of a matrix, with a warp to a row."""

import operator

import cutlass
from cutlass import cute

WARP = 32


def over_warp(value, combine):
    for mask in (1, 2, 4, 8, 16):
        value = combine(value, cute.arch.shuffle_sync_bfly(value, mask))
    return value


@cute.kernel
def kernel(x: cute.Tensor, y: cute.Tensor):
    row, lane, width = cute.arch.block_idx()[0], cute.arch.thread_idx()[0], x.shape[1]
    top, total = cutlass.Float32(-3e38), cutlass.Float32(0)
    for column in range(lane, width, WARP):
        top = cute.arch.fmax(top, x[row, column])
    top = over_warp(top, cute.arch.fmax)
    for column in range(lane, width, WARP):
        total += cute.arch.exp(x[row, column] - top)
    total = over_warp(total, operator.add)
    for column in range(lane, width, WARP):
        y[row, column] = cute.arch.exp(x[row, column] - top) / total


@cute.jit
def softmax(x: cute.Tensor, y: cute.Tensor):
    kernel(x, y).launch(grid=(x.shape[0], 1, 1), block=(WARP, 1, 1))
