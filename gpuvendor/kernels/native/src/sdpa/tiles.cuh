// The two matrix products that the portable attention kernels are made of, on tiles of 64 rows.
//
// A wave owns some rows of a tile and its lanes share the columns, so a row's maximum is one reduction over a
// wave, and the left operand of a product is one broadcast read for the whole wave. Operands pass through
// shared memory as fp32, a slab at a time, which keeps a block within the 48 KB that every GPU gives.
#pragma once

#include "core/wave.cuh"

namespace gv::attention {

constexpr int kTile = 64;  // queries or keys; the widest wave has a lane for each
constexpr int kSlab = 32;  // steps of a product between barriers; one 16-byte load a thread fills an operand
constexpr int kQuad = 4;   // floats in one read of shared memory
constexpr int kPiece = 8;  // elements in one read of global memory
constexpr int kMaxHead = 128;  // above it, the gradients of a tile of keys no longer fit in registers
constexpr int kRows = kTile / kWaves, kColumns = kTile / kWave;  // of a tile, in one thread

using Quad = Pack<float, kQuad>;
using Scores = float[kRows][kColumns];

GV_INLINE int row_in_tile(int r) { return wave_index() * kRows + r; }
GV_INLINE int column_in_tile(int c) { return lane_index() + c * kWave; }

// Rows that lie a multiple of the banks apart get a quad of padding.
struct Shared {
  union {
    Quad operands[2][kTile][kSlab / kQuad + 1];
    Quad slab[kSlab][kMaxHead / kQuad];
  };
  Quad weights[kTile][kTile / kQuad + 1];
};

// Up to a tile of rows of one head. What lies past `count` or `size` reads as zero.
template <class T>
struct Rows {
  GV_INLINE void stage(int row, int column, Quad* to) const {
    Pack<T, kPiece> piece = {};
    if (row < count && column < size) {
      piece = bit_cast<Pack<T, kPiece>>(*reinterpret_cast<const Bytes16*>(data + row * step + column));
    }
    Quad quads[kPiece / kQuad];
#pragma unroll
    for (int i = 0; i < kPiece; ++i) quads[i / kQuad].at[i % kQuad] = widen(piece.at[i]);
    to[0] = quads[0];
    to[1] = quads[1];
  }

  T* data;
  int64_t step;
  int count, size;
};

// scores[i, j] = left[i] . right[j]
template <class T>
GV_INLINE void dot_rows(Shared& shared, const Rows<T>& left, const Rows<T>& right, Scores& scores) {
  static_assert(kTile * kSlab == kThreads * kPiece);
#pragma unroll
  for (int i = 0; i < kRows * kColumns; ++i) scores[i / kColumns][i % kColumns] = 0;
  const int row = threadIdx.x / (kSlab / kPiece), column = threadIdx.x % (kSlab / kPiece) * kPiece;
  for (int done = 0; done < left.size; done += kSlab) {
    __syncthreads();
    left.stage(row, done + column, &shared.operands[0][row][column / kQuad]);
    right.stage(row, done + column, &shared.operands[1][row][column / kQuad]);
    __syncthreads();
#pragma unroll 1
    for (int quad = 0; quad < kSlab / kQuad; ++quad) {
      Quad b[kColumns];
#pragma unroll
      for (int c = 0; c < kColumns; ++c) b[c] = shared.operands[1][column_in_tile(c)][quad];
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        const Quad a = shared.operands[0][row_in_tile(r)][quad];
#pragma unroll
        for (int i = 0; i < kColumns * kQuad; ++i)
          scores[r][i / kQuad] += a.at[i % kQuad] * b[i / kQuad].at[i % kQuad];
      }
    }
  }
}

// A tile of rows of kHead columns, in the registers of a block.
template <int kHead>
struct Sums {
  static constexpr int kWidth = kHead / kWave;  // neighbouring columns in a lane

  // this[i] += sum over j of weights[i, j] * rows[j]
  template <class T>
  GV_INLINE void add(Shared& shared, const Scores& weights, const Rows<T>& rows) {
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kRows * kColumns; ++i) {
      const int column = column_in_tile(i % kColumns);
      shared.weights[row_in_tile(i / kColumns)][column / kQuad].at[column % kQuad] =
          weights[i / kColumns][i % kColumns];
    }
#pragma unroll 1
    for (int done = 0; done < kTile; done += kSlab) {
      if (done) __syncthreads();
#pragma unroll
      for (int i = 0; i < kSlab * kHead; i += kThreads * kPiece) {
        const int element = i + threadIdx.x * kPiece, row = element / kHead, column = element % kHead;
        rows.stage(done + row, column, &shared.slab[row][column / kQuad]);
      }
      __syncthreads();
#pragma unroll 1
      for (int j = 0; j < kSlab; j += kQuad) {
        Pack<float, kWidth> b[kQuad];
#pragma unroll
        for (int i = 0; i < kQuad; ++i)
          b[i] = reinterpret_cast<const Pack<float, kWidth>*>(shared.slab[j + i])[lane_index()];
#pragma unroll
        for (int r = 0; r < kRows; ++r) {
          const Quad a = shared.weights[row_in_tile(r)][(done + j) / kQuad];
#pragma unroll
          for (int i = 0; i < kQuad * kWidth; ++i)
            at[r][i % kWidth] += a.at[i / kWidth] * b[i / kWidth].at[i % kWidth];
        }
      }
    }
  }

  GV_INLINE void scale_row(int r, float factor) {
#pragma unroll
    for (int c = 0; c < kWidth; ++c) at[r][c] *= factor;
  }

  template <class T>
  GV_INLINE void store(const Rows<T>& rows) const {
    const int column = lane_index() * kWidth;
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      if (row_in_tile(r) >= rows.count || column >= rows.size) continue;
      Pack<T, kWidth> pack;
#pragma unroll
      for (int c = 0; c < kWidth; ++c) narrow(at[r][c], pack.at[c]);
      *reinterpret_cast<Pack<T, kWidth>*>(rows.data + row_in_tile(r) * rows.step + column) = pack;
    }
  }

  float at[kRows][kWidth] = {};
};

}  // namespace gv::attention
