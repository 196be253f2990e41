// A scatter after its sort. The entries with one row form a run, in which positions ascend.
#pragma once

#include "indexing/rows.cuh"
#include "indexing/sort.h"

namespace gv {

struct SortedScatter {
  GV_INLINE uint32_t row_at(int64_t entry) const {
    return static_cast<uint64_t>(entry) < static_cast<uint64_t>(count) ? pairs.rows[entry] : kEdge;
  }

  void* table;
  const void* values;
  Pairs pairs;
  int64_t count;
  const uint32_t* rejected;  // set if any index was out of range, and then nothing may be written
  Teams teams;

  // For accumulation only.
  bool carried;          // the positions are the values' own bits
  int chunk;             // entries a team
  int64_t tiles;         // a tile is the chunks of one block
  float *heads, *tails;  // a row of each for every tile
};

}  // namespace gv
