// Prefix sums.
#include "primitives/library_call.cuh"

#ifdef __HIP__
#include <rocprim/device/device_scan.hpp>
#else
#include <thrust/scan.h>
#include <cub/device/device_scan.cuh>
#endif

namespace gv {
namespace primitives {
namespace {

template <class T, class Plus>
Status scan(const P& problem, const Operands<T>& o) {
  const T initial = kInitial;
  const bool inclusive = problem.algorithm == P::kInclusiveScan;
#ifdef __HIP__
  return inclusive
             ? rocprim::inclusive_scan(o.scratch, o.bytes, o.x, o.y, o.count, Plus{}, o.stream)
             : rocprim::exclusive_scan(o.scratch, o.bytes, o.x, o.y, initial, o.count, Plus{}, o.stream);
#else
  if (problem.thrust) {
    inclusive ? thrust::inclusive_scan(o.policy(), o.x, o.x + o.count, o.y, Plus{})
              : thrust::exclusive_scan(o.policy(), o.x, o.x + o.count, o.y, initial, Plus{});
    return cudaSuccess;
  }
  return o.with_count([&](auto count) {
    if (inclusive)
      return cub::DeviceScan::InclusiveScan(o.scratch, o.bytes, o.x, o.y, Plus{}, count, o.stream);
    return cub::DeviceScan::ExclusiveScan(o.scratch, o.bytes, o.x, o.y, Plus{}, initial, count, o.stream);
  });
#endif
}

template <class T>
std::unique_ptr<Plan> plan(const P& problem) {
  return plan_of<T>(problem, problem.own_functor ? scan<T, own::plus<T>> : scan<T, library::plus<T>>);
}

}  // namespace
}  // namespace primitives

std::unique_ptr<Plan> make_scan_plan(const PrimitiveProblem& problem) {
  using namespace primitives;
  return problem.tensors[P::kX].dtype == Dtype::kInt32 ? plan<int32_t>(problem) : plan<float>(problem);
}

}  // namespace gv
