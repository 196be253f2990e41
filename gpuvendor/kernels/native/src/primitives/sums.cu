// Reductions and prefix sums.
#include "primitives/library_call.cuh"

#ifdef __HIP__
#include <rocprim/device/device_reduce.hpp>
#include <rocprim/device/device_scan.hpp>
#include <rocprim/device/device_segmented_reduce.hpp>
#else
#include <thrust/reduce.h>
#include <thrust/scan.h>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>
#include <cub/device/device_segmented_reduce.cuh>
#endif

namespace gv {
namespace primitives {
namespace {

constexpr int kInitial =
    7;  // of a sum that takes one; not zero, so that leaving it out or adding it twice shows

template <class T, class Plus>
Status sum(const P& problem, const Operands<T>& o) {
  const T initial = kInitial;
  const int32_t* ends = o.offsets ? o.offsets + 1 : nullptr;
#ifdef __HIP__
  switch (problem.algorithm) {
    case P::kReduce:
      return rocprim::reduce(o.scratch, o.bytes, o.x, o.y, initial, o.count, Plus{}, o.stream);
    case P::kInclusiveScan:
      return rocprim::inclusive_scan(o.scratch, o.bytes, o.x, o.y, o.count, Plus{}, o.stream);
    case P::kExclusiveScan:
      return rocprim::exclusive_scan(o.scratch, o.bytes, o.x, o.y, initial, o.count, Plus{}, o.stream);
    default:
      return rocprim::segmented_reduce(o.scratch, o.bytes, o.x, o.y, o.segments, o.offsets, ends, Plus{},
                                       initial, o.stream);
  }
#else
  if (problem.thrust) {
    const T* end = o.x + o.count;
    if (problem.algorithm == P::kReduce)
      return o.store(o.y, thrust::reduce(o.policy(), o.x, end, initial, Plus{}));
    problem.algorithm == P::kInclusiveScan
        ? thrust::inclusive_scan(o.policy(), o.x, end, o.y, Plus{})
        : thrust::exclusive_scan(o.policy(), o.x, end, o.y, initial, Plus{});
    return cudaSuccess;
  }
  if (problem.algorithm == P::kSegmentedReduce) {
    return cub::DeviceSegmentedReduce::Reduce(o.scratch, o.bytes, o.x, o.y, o.segments, o.offsets, ends,
                                              Plus{}, initial, o.stream);
  }
  return o.with_count([&](auto count) {
    if (problem.algorithm == P::kReduce)
      return cub::DeviceReduce::Reduce(o.scratch, o.bytes, o.x, o.y, count, Plus{}, initial, o.stream);
    if (problem.algorithm == P::kInclusiveScan)
      return cub::DeviceScan::InclusiveScan(o.scratch, o.bytes, o.x, o.y, Plus{}, count, o.stream);
    return cub::DeviceScan::ExclusiveScan(o.scratch, o.bytes, o.x, o.y, Plus{}, initial, count, o.stream);
  });
#endif
}

template <class T>
std::unique_ptr<Plan> plan(const P& problem) {
  return plan_of<T>(problem, problem.own_functor ? sum<T, own::plus<T>> : sum<T, library::plus<T>>);
}

}  // namespace
}  // namespace primitives

std::unique_ptr<Plan> make_sum_plan(const PrimitiveProblem& problem) {
  using namespace primitives;
  return problem.tensors[P::kX].dtype == Dtype::kInt32 ? plan<int32_t>(problem) : plan<float>(problem);
}

}  // namespace gv
