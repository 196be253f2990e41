// Gather: out[i] = table[index[i]].
//
// It is a copy, so it moves the widest words that the rows' alignment allows, whatever the dtype. Each thread
// loads several indices into registers, then the word of each of those rows, and only then stores, which
// keeps enough loads in flight to hide both latencies. The output bypasses the caches' normal order of
// eviction, so that a table that fits in L2 stays there.
#include "indexing/rows.cuh"

namespace gv {
namespace {

using P = IndexingProblem;

constexpr int kUnroll = 4;        // 64 bytes in flight a thread, at full occupancy
constexpr int kMaxTeamShift = 8;  // a whole block may share a row: nothing is gained by shorter strips

struct Gather {
  const void* table;
  const void* index;
  void* out;
  int64_t rows, count;
  Teams teams;
  IndexFault* fault;
};

template <class Unit, class Index>
__global__ void __launch_bounds__(kThreads) gather_rows(Gather g) {
  const int64_t column = g.teams.column();
  if (column >= g.teams.words) return;
  const int step = g.teams.per_block();
  const int64_t first = int64_t{g.teams.tile()} * (step * kUnroll) + g.teams.team();

  Index indices[kUnroll];
#pragma unroll
  for (int u = 0; u < kUnroll; ++u) {
    const int64_t i = first + u * step;
    indices[u] = i < g.count ? load_once(static_cast<const Index*>(g.index) + i) : 0;
  }
  int64_t rows[kUnroll];
#pragma unroll
  for (int u = 0; u < kUnroll; ++u) rows[u] = row_of(indices[u], g.rows, g.fault);
  Unit words[kUnroll];
#pragma unroll
  for (int u = 0; u < kUnroll; ++u) {
    words[u] =
        rows[u] == kNoRow ? Unit{} : static_cast<const Unit*>(g.table)[rows[u] * g.teams.words + column];
  }
#pragma unroll
  for (int u = 0; u < kUnroll; ++u) {
    const int64_t i = first + u * step;
    if (i < g.count) store_once(static_cast<Unit*>(g.out) + i * g.teams.words + column, words[u]);
  }
}

class GatherPlan final : public Plan {
 public:
  explicit GatherPlan(const P& problem) {
    const int word_bytes = problem.word_bytes();
    const Teams teams(problem.width() * size_of(problem.tensors[P::kTable].dtype) / word_bytes,
                      kMaxTeamShift);
    arguments_ = {nullptr, nullptr, nullptr, problem.table_rows(), problem.count(), teams, index_fault()};
    grid_ = grid_of(ceil_div(problem.count(), teams.per_block() * kUnroll) * teams.strips);
    const bool wide_index = problem.tensors[P::kIndex].dtype == Dtype::kInt64;
    kernel_ = with_word_type(word_bytes, [&](auto word) -> Kernel {
      return wide_index ? gather_rows<decltype(word), int64_t> : gather_rows<decltype(word), int32_t>;
    });
    info.engine = "gather" + std::to_string(word_bytes);
  }

  void launch(void* const* data, void*, Stream stream) override {
    arguments_.table = data[P::kTable];
    arguments_.index = data[P::kIndex];
    arguments_.out = data[P::kRows];
    launch_kernel(kernel_, grid_, stream, arguments_);
  }

 private:
  using Kernel = void (*)(Gather);

  Kernel kernel_;
  unsigned grid_;
  Gather arguments_;
};

}  // namespace

std::unique_ptr<Plan> make_gather_plan(const P& problem) { return std::make_unique<GatherPlan>(problem); }

}  // namespace gv
