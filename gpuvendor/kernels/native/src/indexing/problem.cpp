#include "indexing/problem.h"

#include <algorithm>

#include "core/errors.h"

namespace gv {
namespace {

using P = IndexingProblem;

IndexFault* fault = nullptr;

struct NothingToDo final : Plan {
  void launch(void* const*, void*, Stream) override {}
};

}  // namespace

int IndexingProblem::word_bytes() const {
  const int64_t row_bytes = width() * size_of(tensors[kTable].dtype);
  return std::min({int64_t{16}, row_bytes & -row_bytes, tensors[kTable].alignment, tensors[kRows].alignment});
}

int IndexingProblem::row_bits() const {
  int bits = 1;
  while ((int64_t{1} << bits) < table_rows()) ++bits;
  return bits;
}

IndexFault* index_fault() {
  if (!fault) fault = static_cast<IndexFault*>(allocate_mapped(sizeof(IndexFault)));
  return fault;
}

void report_index_fault() {
  if (!fault || !fault->raised) return;
  synchronize();  // or the rest of the faulty launch would raise it again
  const int64_t index = fault->index;
  fault->raised = false;
  fail(Error::kIndex, "index ", index, " was out of range in an earlier gather or scatter");
}

void validate(const IndexingProblem& problem) {
  const auto& [table, index, rows] = problem.tensors;
  const char* rows_name = problem.kind == P::kGather ? "out" : "values";
  require_dtype("table", table, {Dtype::kFloat32, Dtype::kFloat16, Dtype::kBFloat16});
  require_dtype("index", index, {Dtype::kInt32, Dtype::kInt64});
  require_dtype(rows_name, rows, {table.dtype});
  require(table.rank > 0, "table must have at least one dimension");
  Dims expected = index.dims();
  expected.insert(expected.end(), table.shape + 1, table.shape + table.rank);
  require_shape(rows_name, rows, expected);
  require_contiguous("table", table);
  require_contiguous("index", index);
  require_contiguous(rows_name, rows);
  if (problem.table_rows() == 0 && problem.count() > 0) fail(Error::kIndex, "the table has no rows to index");
}

std::unique_ptr<Plan> make_plan(const IndexingProblem& problem) {
  if (problem.tensors[P::kRows].elements() == 0) return std::make_unique<NothingToDo>();
  if (problem.kind == P::kGather) return make_gather_plan(problem);
  if (std::max(problem.count(), problem.table_rows()) >= UINT32_MAX)
    fail(Error::kUnsupported, "scatter takes fewer than ", UINT32_MAX, " rows and indices");
  std::unique_ptr<Plan> plan = make_unsorted_plan(problem);
  return plan ? std::move(plan) : make_scatter_plan(problem);
}

}  // namespace gv
