#include "indexing/sort.h"

#include "core/platform.cuh"

#ifdef __HIP__
#include <rocprim/device/device_radix_sort.hpp>
#else
#include <cub/device/device_radix_sort.cuh>
#endif

namespace gv {
namespace {

// Without scratch memory, both libraries only say how much they need.
Pairs radix_sort(Pairs input, Pairs spare, uint32_t count, int bits, void* scratch, size_t& bytes,
                 Stream stream) {
  const auto native = static_cast<NativeStream>(stream);
#ifdef __HIP__
  rocprim::double_buffer<uint32_t> rows(input.rows, spare.rows), positions(input.positions, spare.positions);
  check(rocprim::radix_sort_pairs(scratch, bytes, rows, positions, count, 0, bits, native),
        "sorting indices");
  return {rows.current(), positions.current()};
#else
  cub::DoubleBuffer<uint32_t> rows(input.rows, spare.rows), positions(input.positions, spare.positions);
  check(cub::DeviceRadixSort::SortPairs(scratch, bytes, rows, positions, count, 0, bits, native),
        "sorting indices");
  return {rows.Current(), positions.Current()};
#endif
}

}  // namespace

size_t sort_scratch_bytes(uint32_t count, int bits) {
  size_t bytes = 0;
  radix_sort({}, {}, count, bits, nullptr, bytes, nullptr);
  return bytes;
}

Pairs sort_pairs(Pairs input, Pairs spare, uint32_t count, int bits, void* scratch, size_t scratch_bytes,
                 Stream stream) {
  return radix_sort(input, spare, count, bits, scratch, scratch_bytes, stream);
}

}  // namespace gv
