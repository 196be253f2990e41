// Transforms of one and of two vectors, and selection.
#include "primitives/library_call.cuh"

#ifdef __HIP__
#include <rocprim/device/device_select.hpp>
#include <rocprim/device/device_transform.hpp>
#else
#include <thrust/copy.h>
#include <thrust/transform.h>
#include <cub/device/device_select.cuh>
#if __has_include(<cub/device/device_transform.cuh>)
#include <cub/device/device_transform.cuh>
#define GV_CUB_TRANSFORM
#endif
#endif

namespace gv {
namespace primitives {
namespace {

// Selection uses `negate` as its predicate, which holds for all but zero.
template <class T, class Negate, class Plus>
Status elementwise(const P& problem, const Operands<T>& o) {
#ifdef __HIP__
  if (problem.algorithm == P::kNegate) return rocprim::transform(o.x, o.y, o.count, Negate{}, o.stream);
  if (problem.algorithm == P::kAdd) return rocprim::transform(o.x, o.other, o.y, o.count, Plus{}, o.stream);
  return rocprim::select(o.scratch, o.bytes, o.x, o.y, o.selected, o.count, Negate{}, o.stream);
#else
  if (problem.thrust) {
    const T* end = o.x + o.count;
    if (problem.algorithm == P::kSelect)
      return o.store(o.selected, int64_t{thrust::copy_if(o.policy(), o.x, end, o.y, Negate{}) - o.y});
    problem.algorithm == P::kNegate ? thrust::transform(o.policy(), o.x, end, o.y, Negate{})
                                    : thrust::transform(o.policy(), o.x, end, o.other, o.y, Plus{});
    return cudaSuccess;
  }
  if (problem.algorithm == P::kSelect)
    return cub::DeviceSelect::If(o.scratch, o.bytes, o.x, o.y, o.selected, o.count, Negate{}, o.stream);
#ifdef GV_CUB_TRANSFORM
  return o.with_count([&](auto count) {
    return problem.algorithm == P::kNegate
               ? cub::DeviceTransform::Transform(o.x, o.y, count, Negate{}, o.stream)
               : cub::DeviceTransform::Transform(library::make_tuple(o.x, o.other), o.y, count, Plus{},
                                                 o.stream);
  });
#else
  fail(Error::kUnsupported, "this CUB has no DeviceTransform");
#endif
#endif
}

template <class T>
std::unique_ptr<Plan> plan(const P& problem) {
  return plan_of<T>(problem, problem.own_functor ? elementwise<T, own::negate<T>, own::plus<T>>
                                                 : elementwise<T, library::negate<T>, library::plus<T>>);
}

}  // namespace
}  // namespace primitives

std::unique_ptr<Plan> make_elementwise_plan(const PrimitiveProblem& problem) {
  using namespace primitives;
  return problem.tensors[P::kX].dtype == Dtype::kInt32 ? plan<int32_t>(problem) : plan<int64_t>(problem);
}

}  // namespace gv
