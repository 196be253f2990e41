// mma.sync: a fragment is two products of 16 x 8 x 16, whose operands ldmatrix loads as four 8 x 8 quarters.
#pragma once

#include "tile/fragment.cuh"
#include "tile/ptx.cuh"

namespace gv::tile {

struct MmaSync {
  static constexpr int kLanes = 32, kValues = 8, kRun = 2, kRowsPerLane = 2, kRowMates = 1 | 2;
  static constexpr int kTileRegisters = 192;
  using Operand = Halves<8>;
  using Sums = Pack<float, kValues>;

  static GV_INLINE int row(int lane, int value) { return lane / 4 + value / 2 % 2 * 8; }
  static GV_INLINE int column(int lane, int value) { return lane % 4 * 2 + value % 2 + value / 4 * 8; }

  template <Side kSide, Major kMajor, int kStride, class T>
  static GV_INLINE Operand load(const T* corner, int lane) {
    // a's quarters go along m first. b's go along k first, so that each product finds its two side by side.
    const int first = lane / 8 % 2 * 8, second = lane / 16 * 8;
    const int mn = kSide == Side::kA ? first : second, k = kSide == Side::kA ? second : first;
    const int offset = kMajor == Major::kK ? (mn + lane % 8) * kStride + k : (k + lane % 8) * kStride + mn;
    Operand operand;
    ptx::ldmatrix<kMajor == Major::kMN>(operand.at, corner + offset);
    return operand;
  }

  static GV_INLINE Operand operand(const Halves<kValues>& values, int) { return values; }

  template <class T>
  static GV_INLINE void multiply(Sums& d, const Operand& a, const Operand& b) {
    ptx::mma_m16n8k16<T>(d.at, a.at, b.at);
    ptx::mma_m16n8k16<T>(d.at + 4, a.at, b.at + 2);
  }

  static GV_INLINE uint32_t swap(uint32_t word, int mask) { return shuffle_xor(word, mask); }
  static GV_INLINE float exp2(float x) { return ptx::ex2(x); }
};

}  // namespace gv::tile
