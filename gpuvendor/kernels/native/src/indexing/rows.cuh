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

GV_INLINE int64_t counted_from_start(int64_t index, int64_t rows) { return index < 0 ? index + rows : index; }

// The row that an index names, counting from the end if it is negative. One out of range is reported.
GV_INLINE int64_t row_of(int64_t index, int64_t rows, IndexFault* fault) {
  const int64_t row = counted_from_start(index, rows);
  if (static_cast<uint64_t>(row) < static_cast<uint64_t>(rows)) return row;
  fault->index = index;
  fault->raised = true;
  return kNoRow;
}

// Stands for the row of an entry before the first or after the last. No table has a row with this number.
constexpr uint32_t kEdge = UINT32_MAX;

// The indices of a scatter, all of which are checked before the table is written.
struct Indices {
  Indices() = default;
  explicit Indices(const IndexingProblem& problem)
      : rows(problem.table_rows()),
        count(problem.count()),
        is_int64(problem.tensors[IndexingProblem::kIndex].dtype == Dtype::kInt64),
        fault(index_fault()) {}

  // The rows of kCount entries, `step` apart: kEdge from `end` on, and 0 for an index out of range.
  // Returns whether there was such an index.
  template <int kCount>
  GV_INLINE bool read(int64_t first, int step, int64_t end, uint32_t (&found)[kCount]) const {
    return is_int64 ? read_as<int64_t>(first, step, end, found) : read_as<int32_t>(first, step, end, found);
  }

  const void* data;
  int64_t rows, count;
  bool is_int64;
  IndexFault* fault;

 private:
  template <class Index, int kCount>
  GV_INLINE bool read_as(int64_t first, int step, int64_t end, uint32_t (&found)[kCount]) const {
    const int left = min(end - first, int64_t{kCount} * step);
    const Index* from = static_cast<const Index*>(data) + first;
    Index indices[kCount];
#pragma unroll
    for (int i = 0; i < kCount; ++i) indices[i] = i * step < left ? load_once(from + i * step) : 0;
    Index outside = 0;  // never 0 itself, since the table has a row
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const uint64_t row = counted_from_start(indices[i], rows);
      const bool exists = row < static_cast<uint64_t>(rows);
      outside = exists ? outside : indices[i];
      found[i] = i * step >= left ? kEdge : exists ? row : 0;
    }
    return outside && row_of(outside, rows, fault) == kNoRow;
  }
};

// -0 is the identity of addition; +0 is not, for it turns -0 into +0.
constexpr float kNothing = -0.0f;

// Calls `visit` with a value of the type that moves `bytes` at once. See with_float_type.
template <class Result, class Visit>
Result with_word_type(int bytes, Visit visit) {
  return bytes == 16  ? visit(Word<16>{})
         : bytes == 8 ? visit(Word<8>{})
         : bytes == 4 ? visit(Word<4>{})
                      : visit(Word<2>{});
}

}  // namespace gv
