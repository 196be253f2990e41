// The part of CUDA that the portable kernels use, on the CPU. threads.cpp runs the blocks.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <utility>

#define __global__
#define __device__
#define __host__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ thread_local  // blocks run one at a time, all on the caller's thread

struct dim3 {
  dim3(unsigned x = 0) : x(x) {}
  unsigned x;
};
struct alignas(8) uint2 {
  unsigned x, y;
};
struct alignas(16) uint4 {
  unsigned x, y, z, w;
};
inline dim3 threadIdx, blockIdx, gridDim;

namespace cpu_gpu {

constexpr int kLanes = 32;

void launch(unsigned blocks, unsigned threads, size_t shared_bytes, const std::function<void()>& kernel);
bool meet_block(bool vote);
// Waits for the whole warp, which then runs `instruction` once on what each lane brought.
void meet_warp(void* own, void (*instruction)(void* const* lanes));
void require(bool condition, const char* what);
void require_shared(const void* address);  // 16 aligned bytes of what the launch asked for
void start_copy(void* to, const void* from);
void finish_copies();

}  // namespace cpu_gpu

using std::max;
using std::min;

inline void __syncthreads() { cpu_gpu::meet_block(false); }
inline int __syncthreads_or(int vote) { return cpu_gpu::meet_block(vote); }

inline void __syncwarp() {
  cpu_gpu::meet_warp(nullptr, [](void* const*) {});
}

inline uint32_t __shfl_sync(unsigned, uint32_t word, int from) {
  uint32_t own[] = {word, static_cast<uint32_t>(from), 0};
  cpu_gpu::meet_warp(own, [](void* const* lanes) {
    for (int lane = 0; lane < cpu_gpu::kLanes; ++lane) {
      auto* to = static_cast<uint32_t*>(lanes[lane]);
      cpu_gpu::require(to[1] < cpu_gpu::kLanes, "a shuffle reaches past its warp");
      to[2] = *static_cast<uint32_t*>(lanes[to[1]]);
    }
  });
  return own[2];
}

inline uint32_t __shfl_xor_sync(unsigned lanes, uint32_t word, int mask) {
  return __shfl_sync(lanes, word, threadIdx.x % cpu_gpu::kLanes ^ mask);
}

inline uint32_t __ballot_sync(unsigned, bool vote) {
  uint32_t own = vote;
  cpu_gpu::meet_warp(&own, [](void* const* lanes) {
    uint32_t votes = 0;
    for (int lane = 0; lane < cpu_gpu::kLanes; ++lane) votes |= *static_cast<uint32_t*>(lanes[lane]) << lane;
    for (int lane = 0; lane < cpu_gpu::kLanes; ++lane) *static_cast<uint32_t*>(lanes[lane]) = votes;
  });
  return own;
}

inline int __popc(uint32_t word) { return __builtin_popcount(word); }
inline int __ffs(uint32_t word) { return __builtin_ffs(word); }
inline uint32_t atomicOr(uint32_t* to, uint32_t bits) { return std::exchange(*to, *to | bits); }
inline void atomicAdd(uint32_t* to, uint32_t more) { *to += more; }

template <class T>
T __ldcs(const T* from) {
  return *from;
}
template <class T>
void __stcs(T* to, T value) {
  *to = value;
}

using cudaStream_t = struct Stream*;
enum cudaError_t { cudaSuccess, cudaErrorMemoryAllocation };
enum { cudaFuncAttributeMaxDynamicSharedMemorySize };
inline cudaError_t cudaGetLastError() { return cudaSuccess; }
inline const char* cudaGetErrorString(cudaError_t) { return ""; }
inline cudaError_t cudaFuncSetAttribute(const void*, int, int) { return cudaSuccess; }

// A macro, since only the caller, launch_kernel, knows the types of its `kernel` and `arguments`.
#define cudaLaunchKernel(untyped, grid, block, pointers, shared_bytes, stream) \
  ((void)pointers, cpu_gpu::launch(grid.x, block.x, shared_bytes, [&] { kernel(arguments); }), cudaSuccess)
