#include "primitives/problem.h"

#include "core/errors.h"

namespace gv {

using P = PrimitiveProblem;

void validate(const PrimitiveProblem& problem) {
  const auto& [x, y, other, offsets, selected] = problem.tensors;
  const P::Algorithm algorithm = problem.algorithm;
  const bool segmented = algorithm == P::kSegmentedReduce || algorithm == P::kSegmentedSort;
  const bool wanted[P::kSlots] = {true, true, algorithm == P::kAdd, segmented, algorithm == P::kSelect};
  for (int slot = 0; slot < P::kSlots; ++slot) {
    const Layout& tensor = problem.tensors[slot];
    require(static_cast<bool>(tensor) == wanted[slot], P::kAlgorithmNames[algorithm],
            wanted[slot] ? " needs " : " takes no ", P::kNames[slot]);
    require(!tensor || tensor.rank == 1, P::kNames[slot], " has shape ", tensor.dims(),
            "; expected a vector");
    require_contiguous(P::kNames[slot], tensor);
  }
  // Each further type costs seconds of compile time.
  const Dtype second = algorithm <= P::kSelect ? Dtype::kInt64 : Dtype::kFloat32;
  algorithm < P::kSort ? require_dtype("x", x, {Dtype::kInt32, second})
                       : require_dtype("x", x, {Dtype::kInt32});
  require_dtype("y", y, {x.dtype});
  if (offsets) {
    require_dtype("offsets", offsets, {Dtype::kInt32});
    require(offsets.shape[0] > 0 && problem.count() <= INT32_MAX,
            "offsets must not be empty, and x must have fewer than 2^31 elements");
    require(!problem.thrust, "Thrust has no segmented algorithms");
    require(algorithm != P::kSegmentedSort || !problem.own_functor, "segmented_sort takes no functor");
  }
  const int64_t sums = algorithm == P::kReduce ? 1 : problem.segments();
  require_shape("y", y,
                {algorithm == P::kReduce || algorithm == P::kSegmentedReduce ? sums : problem.count()});
  if (other) {
    require_dtype("other", other, {x.dtype});
    require_shape("other", other, x.dims());
  }
  if (selected) {
    require_dtype("selected", selected, {Dtype::kInt64});
    require_shape("selected", selected, {1});
  }
}

std::unique_ptr<Plan> make_plan(const PrimitiveProblem& problem) {
  if (problem.thrust && is_rocm()) fail(Error::kUnsupported, "the ROCm build has rocPRIM, and no Thrust");
  if (problem.algorithm <= P::kSelect) return make_elementwise_plan(problem);
  if (problem.algorithm >= P::kSort) return make_sort_plan(problem);
  const bool reduces = problem.algorithm == P::kReduce || problem.algorithm == P::kSegmentedReduce;
  return reduces ? make_reduction_plan(problem) : make_scan_plan(problem);
}

}  // namespace gv
