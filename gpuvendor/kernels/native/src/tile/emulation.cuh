// AMD's matrix instructions in plain code, so that their lane layouts can be tested on any GPU, and so that a
// GPU with no matrix instruction still gets right results. It is many times slower.
//
// The layouts say where D[i][j] = C[i][j] + sum over k of A[i][k] * B[k][j] lies, as AMD's matrix instruction
// calculator gives them, and share nothing with amd.cuh. Lanes meet in shared memory, since a wave may be
// wider than the hardware's, so the whole block must make each call together.
#pragma once

#include "tile/fragment.cuh"

namespace gv::tile {

struct Position {
  int lane, value;
};

struct MfmaLayout {
  static constexpr int kLanes = 64, kOperandValues = 4;
  static GV_INLINE Position input(int i_or_j, int k, int) { return {16 * (k / 4) + i_or_j, k % 4}; }
  static GV_INLINE Position output(int i, int j) { return {16 * (i / 4) + j, i % 4}; }
};

// The halves of the wave must hold the same inputs. Each reads its own here, so that a difference shows.
struct WmmaLayout {
  static constexpr int kLanes = 32, kOperandValues = 16;
  static GV_INLINE Position input(int i_or_j, int k, int reader) { return {16 * (reader / 16) + i_or_j, k}; }
  static GV_INLINE Position output(int i, int j) { return {16 * (i % 2) + j, i / 2}; }
};

template <class Layout>
struct Emulation {
  static constexpr int kLanes = Layout::kLanes;
  using Operand = Halves<Layout::kOperandValues>;
  using Sums = Pack<float, kFragment * kFragment / kLanes>;

  // Not inlined, or the unrolled kernels would take minutes to compile.
  template <class T>
  static __device__ __attribute__((noinline)) Sums instruction(Operand a, Operand b, Sums c) {
    using Values = Pack<T, Layout::kOperandValues>;
    const int lane = threadIdx.x % kLanes, j = lane % kFragment;
    Lane* wave = lanes() + (threadIdx.x - lane);
    wave[lane] = {a, b};
    __syncthreads();
    for (int i = 0; i < kFragment; ++i) {
      const Position d = Layout::output(i, j);
      if (d.lane != lane) continue;
      for (int k = 0; k < kFragment; ++k) {
        const Position left = Layout::input(i, k, lane), right = Layout::input(j, k, lane);
        c.at[d.value] += widen(bit_cast<Values>(wave[left.lane].a).at[left.value]) *
                         widen(bit_cast<Values>(wave[right.lane].b).at[right.value]);
      }
    }
    __syncthreads();
    return c;
  }

  static __device__ __attribute__((noinline)) uint32_t swap(uint32_t word, int mask) {
    lanes()[threadIdx.x].a.at[0] = word;
    __syncthreads();
    word = lanes()[threadIdx.x ^ mask].a.at[0];
    __syncthreads();
    return word;
  }

 private:
  struct Lane {
    Operand a, b;
  };

  static GV_INLINE Lane* lanes() {
    __shared__ Lane block[kThreads];
    return block;
  }
};

}  // namespace gv::tile
