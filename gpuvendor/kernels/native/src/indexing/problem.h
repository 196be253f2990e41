// Moving rows between a table and a list: rows[i] = table[index[i]], or the other way round.
#pragma once

#include <memory>

#include "core/layout.h"
#include "core/plan.h"

namespace gv {

struct IndexingProblem {
  enum Slot { kTable, kIndex, kRows, kSlots };
  enum Kind : int64_t { kGather, kAssign, kAccumulate };

  int64_t device = 0;
  Kind kind = kGather;
  Layout tensors[kSlots];

  int64_t table_rows() const { return tensors[kTable].shape[0]; }
  int64_t count() const { return tensors[kIndex].elements(); }
  int64_t width() const { return tensors[kRows].elements() / count(); }
  // The widest load, in bytes, that suits every row of both tensors.
  int word_bytes() const;
  int row_bits() const;  // that tell the table's rows apart
};

// Where a kernel leaves an index that is out of range. It is mapped host memory, so that the host can look at
// it without waiting for the GPU.
struct IndexFault {
  volatile int64_t index;
  volatile int raised;
};

IndexFault* index_fault();
// Throws for a fault that has not been reported yet.
void report_index_fault();

void validate(const IndexingProblem& problem);
std::unique_ptr<Plan> make_plan(const IndexingProblem& problem);
std::unique_ptr<Plan> make_gather_plan(const IndexingProblem& problem);
std::unique_ptr<Plan> make_scatter_plan(const IndexingProblem& problem);
// Null unless the problem is an accumulation that suits it.
std::unique_ptr<Plan> make_unsorted_plan(const IndexingProblem& problem);

}  // namespace gv
