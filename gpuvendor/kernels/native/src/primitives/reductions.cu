// The sum of a vector, and of each of its segments.
#include "primitives/library_call.cuh"

#ifdef __HIP__
#include <rocprim/device/device_reduce.hpp>
#include <rocprim/device/device_segmented_reduce.hpp>
#else
#include <thrust/reduce.h>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_segmented_reduce.cuh>
#endif

namespace gv {
namespace primitives {
namespace {

template <class T, class Plus>
Status reduction(const P& problem, const Operands<T>& o) {
  const T initial = kInitial;
  const int32_t* ends = o.offsets ? o.offsets + 1 : nullptr;
#ifdef __HIP__
  if (problem.algorithm == P::kReduce)
    return rocprim::reduce(o.scratch, o.bytes, o.x, o.y, initial, o.count, Plus{}, o.stream);
  return rocprim::segmented_reduce(o.scratch, o.bytes, o.x, o.y, o.segments, o.offsets, ends, Plus{}, initial,
                                   o.stream);
#else
  if (problem.thrust) return o.store(o.y, thrust::reduce(o.policy(), o.x, o.x + o.count, initial, Plus{}));
  if (problem.algorithm == P::kSegmentedReduce) {
    return cub::DeviceSegmentedReduce::Reduce(o.scratch, o.bytes, o.x, o.y, o.segments, o.offsets, ends,
                                              Plus{}, initial, o.stream);
  }
  return o.with_count([&](auto count) {
    return cub::DeviceReduce::Reduce(o.scratch, o.bytes, o.x, o.y, count, Plus{}, initial, o.stream);
  });
#endif
}

template <class T>
std::unique_ptr<Plan> plan(const P& problem) {
  return plan_of<T>(problem,
                    problem.own_functor ? reduction<T, own::plus<T>> : reduction<T, library::plus<T>>);
}

}  // namespace
}  // namespace primitives

std::unique_ptr<Plan> make_reduction_plan(const PrimitiveProblem& problem) {
  using namespace primitives;
  return problem.tensors[P::kX].dtype == Dtype::kInt32 ? plan<int32_t>(problem) : plan<float>(problem);
}

}  // namespace gv
