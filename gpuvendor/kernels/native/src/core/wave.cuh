// The portable kernels lay their threads out in logical waves, whose width is fixed when they are built and
// need not be the hardware's. A narrower one is a part of a hardware wave; a wider one is two of them, which
// meet in shared memory. So one build is right on every GPU, and either width can be tested on any.
#pragma once

#include "core/platform.cuh"

namespace gv {

constexpr int kWave = GV_WAVE;
constexpr int kWaves = kThreads / kWave;
constexpr int kNarrowestWave = 32;  // in hardware

GV_INLINE int wave_index() { return threadIdx.x / kWave; }
GV_INLINE int lane_index() { return threadIdx.x % kWave; }

// Leaves in every lane the combination of each value over its wave. The whole block must call it together.
template <int kCount, class Combine>
GV_INLINE void combine_over_wave(float (&values)[kCount], Combine combine) {
#pragma unroll
  for (int mask = 1; mask < kWave; mask *= 2) {
    if (mask >= hardware_wave()) break;
#pragma unroll
    for (int i = 0; i < kCount; ++i) values[i] = combine(values[i], shuffle_xor(values[i], mask));
  }
  if constexpr (kWave > kNarrowestWave) {
    if (kWave <= hardware_wave()) return;
    __shared__ float halves[kThreads / kNarrowestWave][kCount];
    const int half = threadIdx.x / kNarrowestWave;
    if (threadIdx.x % kNarrowestWave == 0) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) halves[half][i] = values[i];
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kCount; ++i) values[i] = combine(values[i], halves[half ^ 1][i]);
    __syncthreads();
  }
}

}  // namespace gv
