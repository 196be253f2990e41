// Turns a call of a function in indexing.py into a problem, and runs that problem's plan.
#include "binding/operands.h"

#include "core/plan_cache.h"
#include "indexing/problem.h"

namespace gv {
namespace {

using P = IndexingProblem;

const Parameter kTable = "table", kIndex = "index", kOut = "out", kValues = "values",
                kAccumulate = "accumulate";

void move_rows(const Call& call, P::Kind kind) {
  report_index_fault();
  P problem;
  problem.kind = kind;
  const bool gather = kind == P::kGather;
  Operands operands(call);
  problem.tensors[P::kTable] = operands.add(P::kTable, kTable, Operands::written_if(!gather));
  problem.tensors[P::kIndex] = operands.add(P::kIndex, kIndex, Operands::kRead);
  problem.tensors[P::kRows] = operands.add(P::kRows, gather ? kOut : kValues, Operands::written_if(gather));
  problem.device = operands.device();
  run(problem, operands.data(), operands.stream());
}

void gather(const Call& call) { move_rows(call, P::kGather); }

void scatter(const Call& call) { move_rows(call, to_bool(call[kAccumulate]) ? P::kAccumulate : P::kAssign); }

void check_indices(const Call&) {
  synchronize();
  report_index_fault();
}

const Function<gather> kGather("gather");
const Function<scatter> kScatter("scatter");
const Function<check_indices> kCheckIndices("check_indices");

}  // namespace
}  // namespace gv
