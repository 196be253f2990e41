// One device-wide algorithm of CUB, Thrust or rocPRIM over a vector.
#pragma once

#include <memory>

#include "core/layout.h"
#include "core/plan.h"

namespace gv {

struct PrimitiveProblem {
  enum Slot { kX, kY, kOther, kOffsets, kSelected, kSlots };
  static constexpr const char* kNames[kSlots] = {"x", "y", "other", "offsets", "selected"};

  enum Algorithm : int64_t {
    kNegate,
    kAdd,
    kSelect,
    kReduce,
    kInclusiveScan,
    kExclusiveScan,
    kSegmentedReduce,
    kSort,
    kSegmentedSort,
    kAlgorithms
  };
  static constexpr const char* kAlgorithmNames[kAlgorithms] = {
      "negate",           "add",  "select",        "reduce", "inclusive_scan", "exclusive_scan",
      "segmented_reduce", "sort", "segmented_sort"};

  int64_t device = 0;
  Algorithm algorithm = kNegate;
  Layout tensors[kSlots];
  int64_t thrust = false;
  int64_t own_functor = false;  // the libraries know their own functors, and take other paths for them

  int64_t count() const { return tensors[kX].shape[0]; }
  int64_t segments() const { return tensors[kOffsets].shape[0] - 1; }
};

void validate(const PrimitiveProblem& problem);
std::unique_ptr<Plan> make_plan(const PrimitiveProblem& problem);
std::unique_ptr<Plan> make_elementwise_plan(const PrimitiveProblem& problem);
std::unique_ptr<Plan> make_reduction_plan(const PrimitiveProblem& problem);
std::unique_ptr<Plan> make_scan_plan(const PrimitiveProblem& problem);
std::unique_ptr<Plan> make_sort_plan(const PrimitiveProblem& problem);

}  // namespace gv
