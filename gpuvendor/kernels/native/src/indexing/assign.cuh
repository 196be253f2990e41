// Scatter without accumulation: the last entry of each run is copied, so the highest position wins, as it
// would in a serial loop, and each row is written once. The copy has the shape of gather.cu's.
#pragma once

#include "indexing/sorted.cuh"

namespace gv::assign {

constexpr int kUnroll = 4;        // 64 bytes in flight a thread
constexpr int kMaxTeamShift = 8;  // a whole block may share a row

template <class Unit>
__global__ void __launch_bounds__(kThreads) copy_last_of_runs(SortedScatter s) {
  await_previous_kernel();
  const int64_t column = s.teams.column();
  if (column >= s.teams.words || *s.rejected) return;
  const int step = s.teams.per_block();
  const int64_t first = int64_t{s.teams.tile()} * (step * kUnroll) + s.teams.team();

  uint32_t rows[kUnroll], positions[kUnroll];
#pragma unroll
  for (int u = 0; u < kUnroll; ++u) {
    const int64_t entry = first + u * step;
    const uint32_t row = s.row_at(entry);
    rows[u] = row == s.row_at(entry + 1) ? kEdge : row;
    positions[u] = entry < s.count ? s.pairs.positions[entry] : 0;
  }
  Unit words[kUnroll] = {};
#pragma unroll
  for (int u = 0; u < kUnroll; ++u) {
    if (rows[u] != kEdge)
      words[u] = load_once(static_cast<const Unit*>(s.values) + positions[u] * s.teams.words + column);
  }
#pragma unroll
  for (int u = 0; u < kUnroll; ++u) {
    if (rows[u] != kEdge) static_cast<Unit*>(s.table)[rows[u] * s.teams.words + column] = words[u];
  }
}

}  // namespace gv::assign
