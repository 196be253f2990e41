// Attention that never stores its scores.
//
// Forward, a block takes a tile of queries through the tiles of keys, and keeps for each query the largest
// logit so far, and the sums scaled to it. Backward, the probabilities come again from the saved log-sum-exp,
// twice: one kernel owns a tile of queries and one a tile of keys, so no sum needs an atomic and the bits
// never vary. A masked probability is set to zero, not computed, so it cannot overflow. Tiles that a causal
// mask hides are skipped.
#pragma once

#include "sdpa/tiles.cuh"

namespace gv::attention {

constexpr int kResident = 1;  // blocks that a compute unit must hold; left to fit more, the compiler spills

// (batch, heads, length, size)
struct Operand {
  void* data;
  int64_t batch_step, head_step, row_step;
};

struct Attention {
  Operand q, k, v, out, bias, dout, dq, dk, dv;
  float* lse;    // null in a forward pass that keeps none
  float* delta;  // dout . out for each query
  const int32_t *q_lengths, *kv_lengths;
  int heads, group, queries, keys, head_size, value_size;  // `group` heads share a head of k and v
  float scale;
  bool causal;
};

// The arguments are read where they are used: all together, they would not fit AMD's scalar registers.
GV_INLINE const Attention& to_shared(const Attention& arguments) {
  __shared__ Attention copy;
  if (threadIdx.x == 0) copy = arguments;
  __syncthreads();
  return copy;
}

// What a block works on: a tile of `length` rows in one of `heads` heads.
template <class T>
struct Block {
  GV_INLINE Block(const Attention& a, int length, int heads) : a(a) {
    const unsigned tiles = (length + kTile - 1) / kTile;
    first = blockIdx.x % tiles * kTile;
    head = blockIdx.x / tiles % heads;
    batch = blockIdx.x / tiles / heads;
    queries = a.q_lengths ? min(a.q_lengths[batch], a.queries) : a.queries;
    keys = a.kv_lengths ? min(a.kv_lengths[batch], a.keys) : a.keys;
  }

  GV_INLINE Rows<T> rows(const Operand& operand, int some_head, int from, int end, int size) const {
    T* data = static_cast<T*>(operand.data) + batch * operand.batch_step + some_head * operand.head_step;
    return {data + from * operand.row_step, operand.row_step, end - from, size};
  }

  GV_INLINE int64_t statistic(int some_head, int query) const {
    return (int64_t{batch} * a.heads + some_head) * a.queries + query;
  }

  // For a block of queries.
  GV_INLINE int end_of_keys() const { return a.causal ? min(keys, first + kTile) : keys; }

  // Minus infinity where the key is masked.
  GV_INLINE float logit(float score, int some_head, int query, int key) const {
    if (query >= queries || key >= keys || (a.causal && key > query)) return -INFINITY;
    return score * a.scale + (a.bias.data ? widen(rows(a.bias, some_head, query, 0, 0).data[key]) : 0.0f);
  }

  const Attention& a;
  int batch, head, first;
  int queries, keys;  // that are not padding
};

GV_INLINE float weight(float logit, float reference) {
  return logit == -INFINITY ? 0.0f : __expf(logit - reference);
}

template <class T, int kHead>
__global__ void __launch_bounds__(kThreads, kResident) forward(Attention arguments) {
  __shared__ Shared shared;
  const Attention& a = to_shared(arguments);
  const Block<T> block(a, a.queries, a.heads);
  const int kv_head = block.head / a.group;
  Sums<kHead> out;
  float top[kRows], total[kRows] = {};  // each lane totals its own columns
#pragma unroll
  for (int r = 0; r < kRows; ++r) top[r] = -INFINITY;

  for (int first_key = 0; first_key < block.end_of_keys(); first_key += kTile) {
    Scores p;
    dot_rows(shared, block.rows(a.q, block.head, block.first, block.queries, a.head_size),
             block.rows(a.k, kv_head, first_key, block.keys, a.head_size), p);
    float new_top[kRows];
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      new_top[r] = top[r];
#pragma unroll
      for (int c = 0; c < kColumns; ++c) {
        p[r][c] =
            block.logit(p[r][c], block.head, block.first + row_in_tile(r), first_key + column_in_tile(c));
        new_top[r] = fmaxf(new_top[r], p[r][c]);
      }
    }
    combine_over_wave(new_top, [](float x, float y) { return fmaxf(x, y); });
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      const float shrink = weight(top[r], new_top[r]);
      top[r] = new_top[r];
      total[r] *= shrink;
      out.scale_row(r, shrink);
#pragma unroll
      for (int c = 0; c < kColumns; ++c) total[r] += p[r][c] = weight(p[r][c], top[r]);
    }
    out.add(shared, p, block.rows(a.v, kv_head, first_key, block.keys, a.value_size));
  }

  combine_over_wave(total, [](float x, float y) { return x + y; });
#pragma unroll
  for (int r = 0; r < kRows; ++r) {
    out.scale_row(r, total[r] == 0 ? 0 : 1 / total[r]);
    const int query = block.first + row_in_tile(r);
    if (a.lse && lane_index() == 0 && query < a.queries)
      a.lse[block.statistic(block.head, query)] = top[r] + logf(total[r]);
  }
  out.store(block.rows(a.out, block.head, block.first, a.queries, a.value_size));
}

template <class T>
__global__ void __launch_bounds__(kThreads) find_deltas(Attention arguments) {
  const Attention& a = to_shared(arguments);
  const Block<T> block(a, a.queries, a.heads);
  const Rows<T> out = block.rows(a.out, block.head, block.first, block.queries, a.value_size);
  const Rows<T> dout = block.rows(a.dout, block.head, block.first, block.queries, a.value_size);
  float delta[kRows] = {};
#pragma unroll
  for (int r = 0; r < kRows; ++r) {
    const int row = row_in_tile(r);
    for (int column = lane_index(); row < out.count && column < out.size; column += kWave) {
      delta[r] += widen(out.data[row * out.step + column]) * widen(dout.data[row * dout.step + column]);
    }
  }
  combine_over_wave(delta, [](float x, float y) { return x + y; });
#pragma unroll
  for (int r = 0; r < kRows; ++r) {
    if (lane_index() == 0 && row_in_tile(r) < out.count)
      a.delta[block.statistic(block.head, block.first + row_in_tile(r))] = delta[r];
  }
}

// Turns a score into its probability, and the probability's gradient into the score's.
template <class T>
GV_INLINE void differentiate(const Block<T>& block, int head, int query, int key, float& score,
                             float& gradient) {
  const float logit = block.logit(score, head, query, key);
  // Padding reads the last query's statistics, which its zero probability must not let through.
  const int64_t at = block.statistic(head, min(query, block.a.queries - 1));
  score = weight(logit, block.a.lse[at]);
  gradient = score == 0 ? 0 : score * (gradient - block.a.delta[at]) * block.a.scale;
}

template <class T, int kHead>
__global__ void __launch_bounds__(kThreads, kResident) backward_queries(Attention arguments) {
  __shared__ Shared shared;
  const Attention& a = to_shared(arguments);
  const Block<T> block(a, a.queries, a.heads);
  const int kv_head = block.head / a.group;
  Sums<kHead> dq;
  for (int first_key = 0; first_key < block.end_of_keys(); first_key += kTile) {
    const Rows<T> k = block.rows(a.k, kv_head, first_key, block.keys, a.head_size);
    Scores p, ds;
    dot_rows(shared, block.rows(a.q, block.head, block.first, block.queries, a.head_size), k, p);
    dot_rows(shared, block.rows(a.dout, block.head, block.first, block.queries, a.value_size),
             block.rows(a.v, kv_head, first_key, block.keys, a.value_size), ds);
#pragma unroll
    for (int i = 0; i < kRows * kColumns; ++i) {
      const int r = i / kColumns, c = i % kColumns;
      differentiate(block, block.head, block.first + row_in_tile(r), first_key + column_in_tile(c), p[r][c],
                    ds[r][c]);
    }
    dq.add(shared, ds, k);
  }
  dq.store(block.rows(a.dq, block.head, block.first, a.queries, a.head_size));
}

// Here a tile's rows are keys and its columns queries.
template <class T, int kHead>
__global__ void __launch_bounds__(kThreads, kResident) backward_keys(Attention arguments) {
  __shared__ Shared shared;
  const Attention& a = to_shared(arguments);
  const Block<T> block(a, a.keys, a.heads / a.group);
  Sums<kHead> dk, dv;
  for (int head = block.head * a.group; head < (block.head + 1) * a.group; ++head) {
    for (int first_query = a.causal ? block.first : 0; first_query < block.queries; first_query += kTile) {
      const Rows<T> q = block.rows(a.q, head, first_query, block.queries, a.head_size);
      const Rows<T> dout = block.rows(a.dout, head, first_query, block.queries, a.value_size);
      Scores p, ds;
      dot_rows(shared, block.rows(a.k, block.head, block.first, block.keys, a.head_size), q, p);
      dot_rows(shared, block.rows(a.v, block.head, block.first, block.keys, a.value_size), dout, ds);
#pragma unroll
      for (int i = 0; i < kRows * kColumns; ++i) {
        const int r = i / kColumns, c = i % kColumns;
        differentiate(block, head, first_query + column_in_tile(c), block.first + row_in_tile(r), p[r][c],
                      ds[r][c]);
      }
      dv.add(shared, p, dout);
      dk.add(shared, ds, q);
    }
  }
  dk.store(block.rows(a.dk, block.head, block.first, a.keys, a.head_size));
  dv.store(block.rows(a.dv, block.head, block.first, a.keys, a.value_size));
}

}  // namespace gv::attention
