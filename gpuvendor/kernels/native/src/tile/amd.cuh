// MFMA (gfx90a, gfx942) and WMMA (gfx1100). Both leave a lane with one column of their result, so we ask for
// the transposed product: our b is the instruction's A, and a lane gets a run of one row of d. That run lies
// as the next product's a does, or for WMMA as half of it.
//
// `Unit` runs the instruction: the hardware below, or emulation.cuh.
#pragma once

#include "tile/fragment.cuh"

namespace gv::tile {

template <class Unit>
struct Amd : Unit {
  using Operand = typename Unit::Operand;
  using Sums = typename Unit::Sums;
  static constexpr int kLanes = Unit::kLanes, kValues = kFragment * kFragment / kLanes;
  static constexpr int kRun = kValues, kRowsPerLane = 1, kRowMates = kLanes - kFragment;
  static constexpr bool kIsWmma = kLanes == 32;
  static constexpr int kTileRegisters = kIsWmma ? 128 : 192;  // WMMA's operands are four times MFMA's

  static GV_INLINE int row(int lane, int) { return lane % kFragment; }
  static GV_INLINE int column(int lane, int value) { return lane / kFragment * kRun + value; }

  template <Side kSide, Major kMajor, int kStride, class T>
  static GV_INLINE Operand load(const T* corner, int lane) {
    using Values = Pack<T, sizeof(Operand) / sizeof(T)>;
    int mn = lane % kFragment;
    // WMMA deals A's rows to the halves of the wave in turn. In this order, each half gets a run.
    if (kIsWmma && kSide == Side::kB) mn = mn / 2 + mn % 2 * kRun;
    const int k = kIsWmma ? 0 : column(lane, 0);
    if constexpr (kMajor == Major::kK) {
      return *reinterpret_cast<const Operand*>(corner + mn * kStride + k);
    } else {
      const T* first = corner + opaque(k * kStride + mn);
      Values values;
#pragma unroll
      for (int i = 0; i < int{sizeof(Values) / sizeof(T)}; ++i) values.at[i] = first[i * kStride];
      return bit_cast<Operand>(values);
    }
  }

  static GV_INLINE Operand operand(const Halves<kValues>& values, int lane) {
    if constexpr (kIsWmma) {
      Operand whole;
#pragma unroll
      for (int i = 0; i < kValues / 2; ++i) {
        const uint32_t own = values.at[i], other = Unit::swap(own, kFragment);
        whole.at[i] = lane < kFragment ? own : other;
        whole.at[i + kValues / 2] = lane < kFragment ? other : own;
      }
      return whole;
    } else {
      return values;
    }
  }

  template <class T>
  static GV_INLINE void multiply(Sums& d, const Operand& a, const Operand& b) {
    d = Unit::template instruction<T>(b, a, d);
  }

  static GV_INLINE float exp2(float x) { return exp2f(x); }
};

#ifdef __HIP_DEVICE_COMPILE__

template <int kWidth, int kOperandValues>
struct Hardware {
  static constexpr int kLanes = kWidth;
  using Operand = Halves<kOperandValues>;
  using Sums = Pack<float, kFragment * kFragment / kLanes>;

  template <class T>
  static GV_INLINE Sums instruction(const Operand& a, const Operand& b, const Sums& c) {
    using Element = std::conditional_t<std::is_same_v<T, Float16>, _Float16, short>;
    using Inputs = Element __attribute__((ext_vector_type(kOperandValues)));
    using Outputs = float __attribute__((ext_vector_type(sizeof(Sums) / sizeof(float))));
    const auto x = bit_cast<Inputs>(a), y = bit_cast<Inputs>(b);
    auto z = bit_cast<Outputs>(c);
    if constexpr (kLanes == 64 && std::is_same_v<T, Float16>) {
      z = __builtin_amdgcn_mfma_f32_16x16x16f16(x, y, z, 0, 0, 0);
    } else if constexpr (kLanes == 64) {
      z = __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(x, y, z, 0, 0, 0);
    } else if constexpr (std::is_same_v<T, Float16>) {
      z = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(x, y, z);
    } else {
      z = __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32(x, y, z);
    }
    // Or clang sinks WMMA to where its result is used, and every operand waits for it in registers.
    if constexpr (kLanes == 32) z = opaque(z);
    return bit_cast<Sums>(z);
  }

  static GV_INLINE uint32_t swap(uint32_t word, int mask) { return shuffle_xor(word, mask); }
};

using Mfma = Hardware<64, 4>;
using Wmma = Hardware<32, 16>;

#endif

}  // namespace gv::tile
