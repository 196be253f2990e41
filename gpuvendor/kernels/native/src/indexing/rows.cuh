// What the indexing kernels share: how threads are laid over rows, and how an index becomes a row.
#pragma once

#include "core/platform.cuh"
#include "indexing/problem.h"

namespace gv {

// A team of 2^shift neighbouring threads works on one row, a word each. A row wider than a team is cut into
// strips; by tile() and column(), neighbouring blocks take neighbouring strips, so that memory still sees
// whole rows. Teams never talk through shuffles, so the wave width does not matter.
struct Teams {
  Teams() = default;
  Teams(int64_t words, int max_shift) : words(words) {
    while (shift < max_shift && (int64_t{1} << shift) < words) ++shift;
    strips = grid_of(ceil_div(words, int64_t{1} << shift));
  }

  __host__ __device__ int per_block() const { return kThreads >> shift; }
  GV_INLINE int team() const { return threadIdx.x >> shift; }
  GV_INLINE int lane() const { return threadIdx.x & ((1 << shift) - 1); }
  GV_INLINE unsigned tile() const { return blockIdx.x / strips; }
  GV_INLINE int64_t column_in(unsigned strip) const { return (int64_t{strip} << shift) + lane(); }
  GV_INLINE int64_t column() const { return column_in(blockIdx.x % strips); }

  int64_t words = 0;  // in a row
  int shift = 0;
  unsigned strips = 0;
};

constexpr int64_t kNoRow = -1;

// The row that an index names, counting from the end if it is negative.
GV_INLINE int64_t row_of(int64_t index, int64_t rows, IndexFault* fault) {
  const int64_t row = index < 0 ? index + rows : index;
  if (static_cast<uint64_t>(row) < static_cast<uint64_t>(rows)) return row;
  fault->index = index;
  fault->raised = true;
  return kNoRow;
}

// Calls `visit` with a value of the type that moves `bytes` at once. See with_float_type.
template <class Result, class Visit>
Result with_word_type(int bytes, Visit visit) {
  return bytes == 16  ? visit(Word<16>{})
         : bytes == 8 ? visit(Word<8>{})
         : bytes == 4 ? visit(Word<4>{})
                      : visit(Word<2>{});
}

}  // namespace gv
