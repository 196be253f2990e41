// The instructions of sm_80 and later that CUDA C++ has no function for.
#pragma once

#include "core/platform.cuh"

namespace gv::ptx {

// Four 8 x 8 matrices from shared memory. Lane l names row l % 8 of matrix l / 8.
template <bool kTranspose>
GV_INLINE void ldmatrix(uint32_t (&to)[4], const void* row) {
  const uint32_t address = __cvta_generic_to_shared(row);
  if constexpr (kTranspose) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(address));
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(address));
  }
}

// d += a b, with four sums, four words of a and two of b in each lane.
template <class T>
GV_INLINE void mma_m16n8k16(float* d, const uint32_t* a, const uint32_t* b) {
#define GV_MMA(type)                                                                  \
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                 \
               ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])                       \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
  if constexpr (std::is_same_v<T, Float16>) {
    GV_MMA("f16");
  } else {
    GV_MMA("bf16");
  }
#undef GV_MMA
}

// Starts a copy of 16 bytes to shared memory. Unless `exists`, nothing is read and zeros are written.
GV_INLINE void cp_async(void* to, const void* from, bool exists) {
  const uint32_t address = __cvta_generic_to_shared(to);
  asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(address), "l"(from),
               "r"(exists ? 16 : 0));
}

GV_INLINE void cp_async_wait_all() { asm volatile("cp.async.wait_all;" ::: "memory"); }

// exp2f spends three more instructions on results too small to matter beside a sum of at least 1.
GV_INLINE float ex2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

}  // namespace gv::ptx
