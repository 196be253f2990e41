// Turns a call of a function in sdpa.py into a problem, and runs that problem's plan.
#include "binding/operands.h"

#include <cmath>

#include "core/plan_cache.h"
#include "sdpa/problem.h"

namespace gv {
namespace {

using P = SdpaProblem;

const std::vector<Parameter> kTensors(std::begin(P::kNames), std::end(P::kNames));
const Parameter kScale = "scale", kCausal = "causal", kDeterministic = "deterministic";

template <bool kBackward>
void sdpa(const Call& call) {
  P problem;
  Operands operands(call);
  for (int slot = 0; slot < (kBackward ? P::kSlots : P::kDout); ++slot) {
    const auto use = Operands::written_if(kBackward ? slot >= P::kDq : slot == P::kOut || slot == P::kLse);
    const bool optional = (slot >= P::kBias && slot < P::kDout) || (slot == P::kLse && !kBackward);
    problem.tensors[slot] =
        optional ? operands.add_optional(slot, kTensors[slot], use) : operands.add(slot, kTensors[slot], use);
  }
  problem.device = operands.device();
  problem.set_scale(call[kScale] == Py_None ? 1 / std::sqrt(problem.tensors[P::kQ].shape[3])
                                            : PyFloat_AsDouble(call[kScale]));
  if (PyErr_Occurred()) throw PythonError{};
  problem.causal = to_bool(call[kCausal]);
  problem.deterministic = to_bool(call[kDeterministic]);
  run(problem, operands.data(), operands.stream());
}

const Function<sdpa<false>> kForward("sdpa_forward");
const Function<sdpa<true>> kBackward("sdpa_backward");

}  // namespace
}  // namespace gv
