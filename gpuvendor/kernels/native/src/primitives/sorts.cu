// Sorting keys: by radix with the library's order, and by merging with a comparison of our own.
#include "primitives/library_call.cuh"

#ifdef __HIP__
#include <rocprim/device/device_merge_sort.hpp>
#include <rocprim/device/device_radix_sort.hpp>
#include <rocprim/device/device_segmented_radix_sort.hpp>
#else
#include <thrust/sort.h>
#include <cub/device/device_merge_sort.cuh>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_segmented_radix_sort.cuh>
#endif

namespace gv {
namespace primitives {
namespace {

using Key = int32_t;
constexpr int kBits = 8 * sizeof(Key);

Status sort(const P& problem, const Operands<Key>& o) {
  const int32_t* ends = o.offsets ? o.offsets + 1 : nullptr;
  const own::less<Key> less;
#ifdef __HIP__
  if (problem.algorithm == P::kSegmentedSort) {
    return rocprim::segmented_radix_sort_keys(o.scratch, o.bytes, o.x, o.y, o.count, o.segments, o.offsets,
                                              ends, 0, kBits, o.stream);
  }
  if (problem.own_functor) return rocprim::merge_sort(o.scratch, o.bytes, o.x, o.y, o.count, less, o.stream);
  return rocprim::radix_sort_keys(o.scratch, o.bytes, o.x, o.y, o.count, 0, kBits, o.stream);
#else
  if (problem.thrust) {
    const Status copied =
        cudaMemcpyAsync(o.y, o.x, o.count * sizeof(Key), cudaMemcpyDeviceToDevice, o.stream);
    problem.own_functor ? thrust::sort(o.policy(), o.y, o.y + o.count, less)
                        : thrust::sort(o.policy(), o.y, o.y + o.count, library::less<Key>{});
    return copied;
  }
  if (problem.algorithm == P::kSegmentedSort) {
    return cub::DeviceSegmentedRadixSort::SortKeys(o.scratch, o.bytes, o.x, o.y, static_cast<int>(o.count),
                                                   o.segments, o.offsets, ends, 0, kBits, o.stream);
  }
  if (problem.own_functor)
    return cub::DeviceMergeSort::SortKeysCopy(o.scratch, o.bytes, o.x, o.y, o.count, less, o.stream);
  return o.with_count([&](auto count) {
    return cub::DeviceRadixSort::SortKeys(o.scratch, o.bytes, o.x, o.y, count, 0, kBits, o.stream);
  });
#endif
}

}  // namespace
}  // namespace primitives

std::unique_ptr<Plan> make_sort_plan(const PrimitiveProblem& problem) {
  return primitives::plan_of<primitives::Key>(problem, primitives::sort);
}

}  // namespace gv
