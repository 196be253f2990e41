#pragma once

#include <cstdint>

struct __nv_bfloat162 {
  uint16_t x, y;
};

inline uint16_t __float2bfloat16_rn(float value) {
  const auto bits = __builtin_bit_cast(uint32_t, value);
  return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
inline uint16_t __bfloat16_as_ushort(uint16_t bits) { return bits; }
inline __nv_bfloat162 __floats2bfloat162_rn(float x, float y) {
  return {__float2bfloat16_rn(x), __float2bfloat16_rn(y)};
}
