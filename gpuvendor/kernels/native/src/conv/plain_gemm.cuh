// The implicit GEMM without matrix instructions, for fp32 and for any shape, layout and alignment. Slabs of
// both matrices go to shared memory as fp32, an element at a time, and a thread keeps 8 x 4 sums.
#pragma once

#include "conv/implicit_gemm.cuh"

namespace gv::implicit_gemm::plain {

// Lanes that are laid out together: right on any GPU, and best if it is the GPU's.
constexpr int kWave = GV_WAVE;
constexpr int kTileM = 128, kTileN = 64;  // few layers have more filters than would fill a wider tile
constexpr int kSlab = 16;                 // of k; 32 bytes of a channels-last half tensor, one memory sector
constexpr int kQuad = 4;                  // floats in one read of shared memory
constexpr int kQuadsM = 2;                // with one quad of n, three reads feed 32 multiply-adds
constexpr int kPatchN = 8;  // lanes side by side in a wave: a squarish patch reads the fewest distinct words
constexpr int kResident = 2;  // blocks on a compute unit; to fit a third, the compiler spills

template <class T>
__global__ void __launch_bounds__(kThreads, kResident) multiply(Product p) {
  using Quad = Pack<float, kQuad>;
  // A quad of padding spreads a store along k over the banks.
  __shared__ Quad a[kSlab][kTileM / kQuad + 1], b[kSlab][kTileN / kQuad + 1];
  __shared__ Place m_places[kTileM], k_places[kThreads];

  const auto [first_m, first_n, first_k, length, split, group] = Block(p, kTileM, kTileN);
  const T* gathered = static_cast<const T*>(p.gathered) + group * p.gathered_group_step;
  const T* dense = static_cast<const T*>(p.dense) + group * p.dense_group_step;
  const int thread = threadIdx.x, wave = thread / kWave, lane = thread % kWave;
  if (thread < kTileM) m_places[thread] = p.m.place(first_m + thread, -1, p.gathered_steps);

  constexpr int kPatches = kTileN / kQuad / kPatchN, kQuadSpacing = kTileM / kQuad / kQuadsM;
  const int quad_n = wave % kPatches * kPatchN + lane % kPatchN;
  const int quad_m = wave / kPatches * (kWave / kPatchN) + lane / kPatchN;
  float sums[kQuadsM * kQuad][kQuad] = {};

  for (int done = 0; done < length; done += kSlab) {
    if (done % kThreads == 0) k_places[thread] = p.k.place(first_k + done + thread, -2, p.gathered_steps);
    __syncthreads();
    const Place* slab = k_places + done % kThreads;
#pragma unroll 4
    for (int i = thread; i < kTileM * kSlab; i += kThreads) {
      const int m = p.gathered_along_k ? i / kSlab : i % kTileM,
                k = p.gathered_along_k ? i % kSlab : i / kTileM;
      const Place row = m_places[m], column = slab[k];
      const bool exists = p.gathers(row, column);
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

}  // namespace gv::implicit_gemm::plain
