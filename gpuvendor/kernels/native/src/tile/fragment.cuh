// A wave multiplies fragments of 16 x 16: d[m][n] += sum over k of a[m][k] * b[n][k]. An instruction set
// (nvidia.cuh, amd.cuh) says how a fragment is spread over the lanes:
//
//   kLanes, kValues       a wave's width, and the sums that each lane holds
//   row(), column()       where a lane's value lies in d
//   kRun, kRowsPerLane    values come in runs of neighbouring columns, which take the lane's rows in turn
//   kRowMates             the bits in which the lanes that share a row differ
//   kTileRegisters        a thread's registers for tiles, with room left for operands and addresses
//   load()                an operand from shared memory
//   operand()             a, from 16-bit values that lie as d's do, so that one product can feed the next
//   multiply(), swap()    the product; a word from the lane whose number differs by a mask
#pragma once

#include "core/platform.cuh"

namespace gv::tile {

constexpr int kFragment = 16;

enum class Side { kA, kB };
enum class Major { kK, kMN };  // the index that varies fastest in memory

// Two 16-bit values to a word, the first in the low half.
template <int kValues>
using Halves = Pack<uint32_t, kValues / 2>;

}  // namespace gv::tile
