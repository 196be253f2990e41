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
const Parameter kBottomRight = "bottom_right", kWindow = "window";

// Reads the tensors in the first `slots` slots.
void sdpa(const Call& call, bool backward, int slots) {
  P problem;
  Operands operands(call);
  for (int slot = 0; slot < slots; ++slot) {
    const bool gradient = slot >= P::kDq && slot <= P::kDv, result = slot == P::kOut || slot == P::kLse;
    const auto use = Operands::written_if(slot == P::kAmax || (backward ? gradient : result));
    const bool required = slot <= P::kOut || (backward && (result || gradient || slot == P::kDout));
    problem.tensors[slot] =
        required ? operands.add(slot, kTensors[slot], use) : operands.add_optional(slot, kTensors[slot], use);
  }
  problem.device = operands.device();
  problem.set_scale(call[kScale] == Py_None ? 1 / std::sqrt(problem.tensors[P::kQ].shape[3])
                                            : PyFloat_AsDouble(call[kScale]));
  if (PyErr_Occurred()) throw PythonError{};
  problem.causal = to_bool(call[kCausal]);
  problem.bottom_right = to_bool(call[kBottomRight]);
  problem.window = call[kWindow] == Py_None ? 0 : to_integer(call[kWindow]);
  problem.deterministic = to_bool(call[kDeterministic]);
  run(problem, operands.data(), operands.stream());
}

void forward(const Call& call) { sdpa(call, false, P::kDout); }
void backward(const Call& call) { sdpa(call, true, P::kPageTable); }
void either(const Call& call) { sdpa(call, call[kTensors[P::kDout]] != Py_None, P::kSlots); }

const Function<forward> kForward("sdpa_forward");
const Function<backward> kBackward("sdpa_backward");
const Function<either> kEither("_attention");

}  // namespace
}  // namespace gv
