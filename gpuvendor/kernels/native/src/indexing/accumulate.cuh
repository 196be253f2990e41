// Scatter with accumulation: each run is summed in fp32 and added to its row, with one rounding.
//
// The work is cut by entries, not by runs, so it is even whatever the distribution of the indices. A team
// walks a fixed chunk of entries and writes the runs that lie inside it. Pieces of runs that cross chunks
// meet in shared memory; pieces that cross tiles go to the workspace, as a tile's head (the end of a run from
// earlier tiles) or tail (a run that goes on), and a second kernel adds those up. Every row has one writer
// and the order of additions follows from the indices alone: no atomics, and the same bits on every launch.
#pragma once

#include "indexing/sorted.cuh"

namespace gv::accumulate {

constexpr int kBatch = 4;  // entries whose loads are in flight together; their rows are one 16-byte read
constexpr int kMaxTeamShift = 5;  // 512-byte strips use memory well and leave at least 8 teams to a block
constexpr int kMaxChunk = 32;     // longer chunks save few heads and tails, and make the last wave longer
constexpr int kMinChunk = 8;      // below this, staging the tile costs more than walking it
constexpr int kMaxTile = 2048;    // 16 KB of shared memory; also kMinChunk for teams of one thread
// Several waves on any GPU. It is not asked of the device, so that the bits match across GPUs.
constexpr int kEnoughBlocks = 2048;
constexpr int kShortSpan = 8;  // tiles of a run that one team adds up faster than a block could share them

template <class T, int kCount>
struct Lane {
  using Unit = Word<sizeof(T) * kCount>;
  using Sum = Pack<float, kCount>;

  static GV_INLINE Sum zero() {
    Sum sum;
#pragma unroll
    for (int i = 0; i < kCount; ++i) sum.at[i] = kNothing;
    return sum;
  }

  static GV_INLINE void add(Sum& sum, const Sum& more) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) sum.at[i] += more.at[i];
  }

  static GV_INLINE Unit fetch(const SortedScatter& s, const Unit* column, uint32_t position) {
    if constexpr (kCount == 1) {
      if (s.carried) return static_cast<Unit>(position);
      // A narrow row shares its memory sector with others, which must find it in the cache.
      return column[position * s.teams.words];
    } else {
      return load_once(column + position * s.teams.words);
    }
  }

  static GV_INLINE Sum unpack(Unit word) {
    const auto elements = bit_cast<Pack<T, kCount>>(word);
    Sum sum;
#pragma unroll
    for (int i = 0; i < kCount; ++i) sum.at[i] = widen(elements.at[i]);
    return sum;
  }

  static GV_INLINE Unit plus(Unit old, Sum sum) {
    add(sum, unpack(old));
    Pack<T, kCount> elements;
#pragma unroll
    for (int i = 0; i < kCount; ++i) narrow(sum.at[i], elements.at[i]);
    return bit_cast<Unit>(elements);
  }
};

template <class T, int kCount>
__global__ void __launch_bounds__(kThreads) sum_tiles(SortedScatter s) {
  await_previous_kernel();
  using L = Lane<T, kCount>;
  using Unit = typename L::Unit;
  using Sum = typename L::Sum;
  using Batch = Pack<uint32_t, kBatch>;

  __shared__ Batch row_batches[kMaxTile / kBatch + 2], position_batches[kMaxTile / kBatch];
  __shared__ Sum chunk_heads[kThreads], chunk_tails[kThreads];
  // One batch in, so that rows[-1] and rows[tile_size] are the neighbours' entries.
  uint32_t* rows = reinterpret_cast<uint32_t*>(row_batches + 1);

  const int tile_size = s.teams.per_block() * s.chunk;
  const int64_t tile = s.teams.tile(), tile_start = tile * tile_size;
  const bool rejected = *s.rejected;
  for (int i = static_cast<int>(threadIdx.x) - 1; i <= tile_size; i += kThreads) {
    const int64_t entry = tile_start + i;
    rows[i] = s.row_at(entry);
    if (i >= 0 && i < tile_size) {
      reinterpret_cast<uint32_t*>(position_batches)[i] = entry < s.count ? s.pairs.positions[entry] : 0;
    }
  }
  if (rejected) return;
  __syncthreads();

  const int64_t words = s.teams.words, column = s.teams.column();
  const bool active = column < words;
  const Unit* values = static_cast<const Unit*>(s.values) + column;
  Unit* table = static_cast<Unit*>(s.table) + column;
  const int team = s.teams.team(), begin = team * s.chunk, end = begin + s.chunk;
  const bool inherits = rows[begin] != kEdge && rows[begin] == rows[begin - 1];

  Sum sum = L::zero();
  bool in_head = inherits;
  for (int at = begin; active && at < end; at += kBatch) {
    const Batch row = row_batches[1 + at / kBatch], position = position_batches[at / kBatch];
    Unit value[kBatch], old[kBatch] = {};
    bool ends[kBatch], all_single = row.at[0] != rows[at - 1];
#pragma unroll
    for (int u = 0; u < kBatch; ++u) {
      ends[u] = row.at[u] != (u + 1 < kBatch ? row.at[(u + 1) % kBatch] : rows[at + kBatch]);
      all_single &= ends[u];
      // Entries past the last read position 0, and their sum is never written.
      value[u] = L::fetch(s, values, position.at[u]);
      // Loaded now, with the values, so that a run's end does not wait for memory a second time.
      if (ends[u]) old[u] = table[row.at[u] * words];
    }
    if (all_single) {
#pragma unroll
      for (int u = 0; u < kBatch; ++u) table[row.at[u] * words] = L::plus(old[u], L::unpack(value[u]));
      continue;
    }
#pragma unroll
    for (int u = 0; u < kBatch; ++u) {
      L::add(sum, L::unpack(value[u]));
      if (!ends[u]) continue;
      if (in_head) {
        chunk_heads[threadIdx.x] = sum;
      } else {
        table[row.at[u] * words] = L::plus(old[u], sum);
      }
      in_head = false;
      sum = L::zero();
    }
  }
  chunk_tails[threadIdx.x] = sum;
  __syncthreads();
  if (!active) return;

  // Adds what the chunks before this one hold of a run.
  const auto with_earlier_chunks = [&](Sum total, uint32_t row) {
    for (int other = team - 1; other >= 0 && rows[(other + 1) * s.chunk - 1] == row; --other) {
      L::add(total, chunk_tails[(other << s.teams.shift) + s.teams.lane()]);
    }
    return total;
  };
  if (inherits && !in_head) {
    const uint32_t row = rows[begin];
    const Sum total = with_earlier_chunks(chunk_heads[threadIdx.x], row);
    if (row == rows[-1]) {
      reinterpret_cast<Sum*>(s.heads)[tile * words + column] = total;
    } else {
      table[row * words] = L::plus(table[row * words], total);
    }
  }
  if (end == tile_size && rows[end] != kEdge && rows[end] == rows[end - 1]) {
    reinterpret_cast<Sum*>(s.tails)[tile * words + column] = with_earlier_chunks(sum, rows[end]);
  }
}

// The last tile that starts with `row`, given that tile `known` does.
GV_INLINE int64_t last_tile_of(const SortedScatter& s, int tile_size, uint32_t row, int64_t known) {
  // Galloping, because most runs end in the very next tile.
  int64_t step = 1;
  for (; s.row_at((known + step) * tile_size) == row; step *= 2) known += step;
  for (step /= 2; step > 0; step /= 2) {
    if (s.row_at((known + step) * tile_size) == row) known += step;
  }
  return known;
}

// A team looks at one tile. If a run starts there and leaves it, the team adds the run's tails and its head.
template <class T, int kCount>
__global__ void __launch_bounds__(kThreads) join_tiles(SortedScatter s) {
  await_previous_kernel();
  using L = Lane<T, kCount>;
  using Sum = typename L::Sum;
  __shared__ uint32_t long_spans[kThreads];
  __shared__ Sum shares[kThreads];
  if (*s.rejected) return;

  const int teams = s.teams.per_block(), team = s.teams.team(), tile_size = teams * s.chunk;
  const int64_t words = s.teams.words, column = s.teams.column();
  const bool active = column < words;
  // A block's tiles lie far apart: long runs are often neighbours, and a block takes its own one by one.
  const int64_t spacing = gridDim.x / s.teams.strips;
  const auto tile_of = [&](int some_team) { return s.teams.tile() + some_team * spacing; };
  const auto sum_tails = [&](int64_t first, int64_t end, int step) {
    Sum sum = L::zero();
#pragma unroll 4
    for (int64_t tile = first; tile < end; tile += step)
      L::add(sum, reinterpret_cast<const Sum*>(s.tails)[tile * words + column]);
    return sum;
  };

  const int64_t tile = tile_of(team), next_start = (tile + 1) * tile_size;
  const uint32_t row = s.row_at(next_start), last_row = s.row_at(next_start - 1),
                 earlier_row = s.row_at(tile * tile_size - 1);
  const bool owns = row != kEdge && row == last_row && row != earlier_row;
  const uint32_t span = owns ? last_tile_of(s, tile_size, row, tile + 1) - tile : 0;
  const bool is_long = span > kShortSpan;
  if (s.teams.lane() == 0) long_spans[team] = is_long ? span : 0;

  Sum sum = active && !is_long ? sum_tails(tile, tile + span, 1) : L::zero();
  if (__syncthreads_or(is_long)) {
    for (int owner = 0; owner < teams; ++owner) {
      if (long_spans[owner] == 0) continue;
      if (active)
        shares[threadIdx.x] = sum_tails(tile_of(owner) + team, tile_of(owner) + long_spans[owner], teams);
      __syncthreads();
      if (active && team == owner) {
        for (int other = 0; other < teams; ++other)
          L::add(sum, shares[(other << s.teams.shift) + s.teams.lane()]);
      }
      __syncthreads();
    }
  }
  if (active && owns) {
    L::add(sum, reinterpret_cast<const Sum*>(s.heads)[(tile + span) * words + column]);
    auto* word = static_cast<typename L::Unit*>(s.table) + row * words + column;
    *word = L::plus(*word, sum);
  }
}

}  // namespace gv::accumulate
