// The instruction set of the GPU that is being compiled for. A build can hold several GPUs' code, so nothing
// that the host sees may depend on it: not a grid, a kernel's name or the size of its shared memory.
#pragma once

#if !defined(GV_EMULATE_MFMA) && !defined(GV_EMULATE_WMMA) && __CUDA_ARCH__ >= 800
#define GV_MMA_SYNC
#include "tile/nvidia.cuh"
#else
#include "tile/amd.cuh"
#include "tile/emulation.cuh"
#endif

namespace gv::tile {

#if defined(GV_EMULATE_MFMA)
using Instruction = Amd<Emulation<MfmaLayout>>;
#elif defined(GV_EMULATE_WMMA)
using Instruction = Amd<Emulation<WmmaLayout>>;
#elif defined(GV_MMA_SYNC)
using Instruction = MmaSync;
#elif defined(__gfx90a__) || defined(__gfx942__) || defined(__gfx950__)
using Instruction = Amd<Mfma>;
#elif defined(__GFX11__)
using Instruction = Amd<Wmma>;
#else
using Instruction = Amd<Emulation<WmmaLayout>>;
#endif

constexpr int kLanes = Instruction::kLanes, kWaves = kThreads / kLanes;

GV_INLINE int lane() { return threadIdx.x % kLanes; }
GV_INLINE int wave() { return threadIdx.x / kLanes; }

}  // namespace gv::tile
