// Turns a call of the function in primitives.py into a problem, and runs that problem's plan.
#include "binding/operands.h"

#include <algorithm>

#include "core/plan_cache.h"
#include "primitives/problem.h"

namespace gv {
namespace {

using P = PrimitiveProblem;

const std::vector<Parameter> kTensors(std::begin(P::kNames), std::end(P::kNames));
const Parameter kAlgorithm = "algorithm", kThrust = "thrust", kOwnFunctor = "own_functor";

void primitive(const Call& call) {
  P problem;
  const std::string_view name = to_text(call[kAlgorithm]);
  const auto names = std::begin(P::kAlgorithmNames);
  problem.algorithm = static_cast<P::Algorithm>(std::find(names, names + P::kAlgorithms, name) - names);
  require(problem.algorithm != P::kAlgorithms, "no algorithm is called ", name);
  Operands operands(call);
  for (int slot = 0; slot < P::kSlots; ++slot) {
    const auto use = Operands::written_if(slot == P::kY || slot == P::kSelected);
    problem.tensors[slot] = operands.add_optional(slot, kTensors[slot], use);
  }
  problem.device = operands.device();
  problem.thrust = to_bool(call[kThrust]);
  problem.own_functor = to_bool(call[kOwnFunctor]);
  run(problem, operands.data(), operands.stream());
}

const Function<primitive> kPrimitive("_primitive");

}  // namespace
}  // namespace gv
