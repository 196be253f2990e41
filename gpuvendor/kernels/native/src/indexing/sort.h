// The library's stable sort of (row, position) pairs. It has a file of its own because it is the only user of
// CUB or rocPRIM, and slow to compile.
#pragma once

#include <cstdint>

#include "core/runtime.h"

namespace gv {

struct Pairs {
  uint32_t* rows;
  uint32_t* positions;
};

size_t sort_scratch_bytes(uint32_t count, int bits);

// Sorts by the low `bits` of the rows, overwriting both buffers. Returns the one that holds the result.
Pairs sort_pairs(Pairs input, Pairs spare, uint32_t count, int bits, void* scratch, size_t scratch_bytes,
                 Stream stream);

}  // namespace gv
