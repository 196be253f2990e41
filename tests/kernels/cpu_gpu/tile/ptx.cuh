// Takes the place of the kernels' file of this name. The layouts are those of NVIDIA's PTX manual, in which
// lanes form groups of four.
#pragma once

#include "core/platform.cuh"

namespace gv::ptx {

template <bool kTranspose>
void ldmatrix(uint32_t (&to)[4], const void* row) {
  struct Lane {
    const uint16_t* row;
    uint32_t* to;
  } own = {static_cast<const uint16_t*>(row), to};
  cpu_gpu::require_shared(row);
  cpu_gpu::meet_warp(&own, [](void* const* lanes) __attribute__((no_sanitize("address", "alignment"))) {
    const auto at = [&](int matrix, int i, int j) -> uint32_t {
      return static_cast<Lane*>(lanes[8 * matrix + (kTranspose ? j : i)])->row[kTranspose ? i : j];
    };
    for (int lane = 0; lane < cpu_gpu::kLanes; ++lane) {
      for (int matrix = 0, i = lane / 4, j = lane % 4 * 2; matrix < 4; ++matrix)
        static_cast<Lane*>(lanes[lane])->to[matrix] = at(matrix, i, j) | at(matrix, i, j + 1) << 16;
    }
  });
}

template <class T>
void mma_m16n8k16(float* d, const uint32_t* a, const uint32_t* b) {
  struct Lane {
    float* d;
    const T *a, *b;
  } own = {d, reinterpret_cast<const T*>(a), reinterpret_cast<const T*>(b)};
  cpu_gpu::meet_warp(&own, [](void* const* lanes) __attribute__((no_sanitize("address", "alignment"))) {
    float left[16][16], right[16][8], product[16][8] = {};
    for (int lane = 0; lane < cpu_gpu::kLanes; ++lane) {
      const Lane& from = *static_cast<Lane*>(lanes[lane]);
      const int group = lane / 4, pair = lane % 4 * 2;
      for (int i = 0; i < 8; ++i)
        left[group + (i & 2 ? 8 : 0)][pair + i % 2 + (i & 4 ? 8 : 0)] = widen(from.a[i]);
      for (int i = 0; i < 4; ++i) right[pair + i % 2 + (i & 2 ? 8 : 0)][group] = widen(from.b[i]);
    }
    for (int i = 0; i < 16; ++i) {
      for (int k = 0; k < 16; ++k) {
        for (int j = 0; j < 8; ++j) product[i][j] += left[i][k] * right[k][j];
      }
    }
    for (int lane = 0; lane < cpu_gpu::kLanes; ++lane) {
      for (int i = 0; i < 4; ++i)
        static_cast<Lane*>(lanes[lane])->d[i] += product[lane / 4 + (i & 2 ? 8 : 0)][lane % 4 * 2 + i % 2];
    }
  });
}

inline void cp_async(void* to, const void* from, bool exists) {
  cpu_gpu::start_copy(to, exists ? from : nullptr);
}
inline void cp_async_wait_all() { cpu_gpu::finish_copies(); }
inline float ex2(float x) { return x < -126 ? 0 : exp2f(x); }

}  // namespace gv::ptx
