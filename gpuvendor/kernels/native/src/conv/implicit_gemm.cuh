// All three convolutions as one tiled matrix product, out[m, n] = sum over k of gathered[m, k] * dense[k, n]:
//
//                    m               k               n         gathered  dense
//   forward          output pixel    tap, channel    filter    x         w
//   data gradient    input pixel     tap, filter     channel   dy        w
//   weight gradient  tap, channel    output pixel    filter    x         dy
//
// The gathered matrix is never built. An element's address and coordinates are a part from m plus a part from
// k, so each index is taken apart once, into a table in shared memory, and a load costs a few additions and
// comparisons. Slabs of both matrices go to shared memory as fp32, and a thread keeps 8 x 4 sums in
// registers. When there are too few tiles to fill a GPU, k is split, and the parts are added in order.
#pragma once

#include "core/wave.cuh"

namespace gv::implicit_gemm {

constexpr int kTileM = 128, kTileN = 64;  // few layers have more filters than would fill a wider tile
constexpr int kSlab = 16;                 // of k; 32 bytes of a channels-last half tensor, one memory sector
constexpr int kQuad = 4;                  // floats in one read of shared memory
constexpr int kQuadsM = 2;                // with one quad of n, three reads feed 32 multiply-adds
constexpr int kPatchN = 8;  // lanes side by side in a wave: a squarish patch reads the fewest distinct words
constexpr int kResident = 2;  // blocks on a compute unit; to fit a third, the compiler spills
constexpr int kSpatial = 3;

// Where one value of m or k points.
struct alignas(16) Place {
  int at[kSpatial];   // its part of the coordinates in the gathered tensor
  int phase;          // an element exists only where m's and k's are equal; see Index::divisor
  uint32_t gathered;  // its part of the offset there, modulo 2^32
  uint32_t other;     // the offset in the output for m, and in the dense tensor for k
};

// How m or k is made of three spatial digits and a plain one, which is the batch or a channel.
struct Index {
  // `missing` is the phase of a value past the end.
  GV_INLINE Place place(int value, int missing, const int (&gathered_steps)[kSpatial]) const {
    Place place = {{}, 0, 0, 0};
    if (value >= count) {
      place.phase = missing;
      return place;
    }
    uint32_t plain = value % inner;
    value /= inner;
#pragma unroll
    for (int axis = kSpatial - 1; axis >= 0; --axis) {
      const int digit = value % size[axis], coordinate = digit * scale[axis] + shift[axis];
      value /= size[axis];
      place.at[axis] = sign * (coordinate / divisor[axis]);
      place.phase = place.phase * divisor[axis] + coordinate % divisor[axis];
      place.gathered += static_cast<uint32_t>(place.at[axis]) * gathered_steps[axis];
      place.other += digit * other_steps[axis];
    }
    plain += value;
    place.gathered += plain * plain_gathered_step;
    place.other += plain * plain_other_step;
    return place;
  }

  int count;
  int inner;  // the length of the plain digit if it varies fastest, or else 1
  int size[kSpatial], scale[kSpatial], shift[kSpatial];
  // The data gradient reads dy at (m's coordinate - k's) / stride, where that is whole: where the two leave
  // the same remainder, and then it is the difference of their quotients. Elsewhere these are all 1.
  int divisor[kSpatial], sign;
  int other_steps[kSpatial], plain_gathered_step, plain_other_step;
};

struct Product {
  const void *gathered, *dense;
  void* out;
  float* parts;  // with a split k: one copy of the output for each part
  Index m, k;
  int n, dense_n_step, out_n_step;
  int extent[kSpatial], gathered_steps[kSpatial];
  int gathered_group_step, dense_group_step, out_group_step;
  int tiles_m, tiles_n, splits, split_length, out_elements;
  bool gathered_along_k, dense_along_k;  // which way neighbouring threads load, so that they read neighbours
};

template <class T>
__global__ void __launch_bounds__(kThreads, kResident) multiply(Product p) {
  using Quad = Pack<float, kQuad>;
  // A quad of padding spreads a store along k over the banks.
  __shared__ Quad a[kSlab][kTileM / kQuad + 1], b[kSlab][kTileN / kQuad + 1];
  __shared__ Place m_places[kTileM], k_places[kThreads];

  unsigned block = blockIdx.x;
  const auto next_digit = [&](unsigned length) {
    const int digit = block % length;
    block /= length;
    return digit;
  };
  const int first_n = next_digit(p.tiles_n) * kTileN, first_m = next_digit(p.tiles_m) * kTileM;
  const int split = next_digit(p.splits), group = block;
  const T* gathered = static_cast<const T*>(p.gathered) + group * p.gathered_group_step;
  const T* dense = static_cast<const T*>(p.dense) + group * p.dense_group_step;
  const int thread = threadIdx.x;
  if (thread < kTileM) m_places[thread] = p.m.place(first_m + thread, -1, p.gathered_steps);

  constexpr int kPatches = kTileN / kQuad / kPatchN, kQuadSpacing = kTileM / kQuad / kQuadsM;
  const int quad_n = wave_index() % kPatches * kPatchN + lane_index() % kPatchN;
  const int quad_m = wave_index() / kPatches * (kWave / kPatchN) + lane_index() / kPatchN;
  float sums[kQuadsM * kQuad][kQuad] = {};

  const int first_k = split * p.split_length, length = min(p.split_length, p.k.count - first_k);
  for (int done = 0; done < length; done += kSlab) {
    if (done % kThreads == 0) k_places[thread] = p.k.place(first_k + done + thread, -2, p.gathered_steps);
    __syncthreads();
    const Place* slab = k_places + done % kThreads;
#pragma unroll 4
    for (int i = thread; i < kTileM * kSlab; i += kThreads) {
      const int m = p.gathered_along_k ? i / kSlab : i % kTileM,
                k = p.gathered_along_k ? i % kSlab : i / kTileM;
      const Place row = m_places[m], column = slab[k];
      bool exists = row.phase == column.phase;
#pragma unroll
      for (int axis = 0; axis < kSpatial; ++axis) {
        exists &=
            static_cast<unsigned>(row.at[axis] + column.at[axis]) < static_cast<unsigned>(p.extent[axis]);
      }
      a[k][m / kQuad].at[m % kQuad] = widen(exists ? gathered[row.gathered + column.gathered] : T{});
    }
#pragma unroll 4
    for (int i = thread; i < kTileN * kSlab; i += kThreads) {
      const int n = p.dense_along_k ? i / kSlab : i % kTileN, k = p.dense_along_k ? i % kSlab : i / kTileN;
      const bool exists = first_n + n < p.n && slab[k].phase >= 0;
      b[k][n / kQuad].at[n % kQuad] =
          widen(exists ? dense[slab[k].other + (first_n + n) * p.dense_n_step] : T{});
    }
    __syncthreads();
#pragma unroll 4
    for (int k = 0; k < kSlab; ++k) {
      const Quad right = b[k][quad_n];
#pragma unroll
      for (int q = 0; q < kQuadsM; ++q) {
        const Quad left = a[k][quad_m + q * kQuadSpacing];
#pragma unroll
        for (int i = 0; i < kQuad * kQuad; ++i) {
          sums[q * kQuad + i / kQuad][i % kQuad] += left.at[i / kQuad] * right.at[i % kQuad];
        }
      }
    }
  }

#pragma unroll
  for (int i = 0; i < kQuadsM * kQuad; ++i) {
    const Place& row = m_places[(quad_m + i / kQuad * kQuadSpacing) * kQuad + i % kQuad];
#pragma unroll
    for (int j = 0; j < kQuad; ++j) {
      const int n = first_n + quad_n * kQuad + j;
      if (row.phase < 0 || n >= p.n) continue;
      const uint32_t offset = group * p.out_group_step + row.other + n * p.out_n_step;
      if (p.splits > 1) {
        p.parts[int64_t{split} * p.out_elements + offset] = sums[i][j];
      } else {
        narrow(sums[i][j], static_cast<T*>(p.out)[offset]);
      }
    }
  }
}

template <class T>
__global__ void __launch_bounds__(kThreads) add_parts(Product p) {
  const int64_t offset = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  if (offset >= p.out_elements) return;
  float sum = 0;
  for (int split = 0; split < p.splits; ++split) sum += p.parts[int64_t{split} * p.out_elements + offset];
  narrow(sum, static_cast<T*>(p.out)[offset]);
}

}  // namespace gv::implicit_gemm
