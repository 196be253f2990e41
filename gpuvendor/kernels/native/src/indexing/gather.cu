// Gather: out[i] = table[index[i]].
//
// It is a copy, so it moves the widest words that the rows' alignment allows, whatever the dtype. Each thread
// loads several indices into registers, then the word of each of those rows, and only then stores, which
// keeps enough loads in flight to hide both latencies. The output bypasses the caches' normal order of
// eviction, so that a table that fits in L2 stays there. All rows of one strip are copied before the next
// strip, so that a row which is named again is more often still in L2.
#include "indexing/rows.cuh"

namespace gv {
namespace {

using P = IndexingProblem;

constexpr int kUnroll = 2;              // fills the memory's queues at full occupancy; 1 and 8 are slower
constexpr int kStripBytes = 1024;       // long enough for full speed from memory
constexpr int kRereadStripBytes = 256;  // 2% slower from memory, but far less of the table to keep in L2
constexpr int kRereads = 2;             // indices for each row, from which the shorter strips pay

struct Gather {
  const void* table;
  const void* index;
  void* out;
  int64_t rows, count;
  Teams teams;
  unsigned tiles;
  IndexFault* fault;
};

template <class Unit, class Index>
__global__ void __launch_bounds__(kThreads) gather_rows(Gather g) {
  const int64_t column = g.teams.column_in(blockIdx.x / g.tiles);
  if (column >= g.teams.words) return;
  const int step = g.teams.per_block();
  const int64_t first = int64_t{blockIdx.x % g.tiles} * (step * kUnroll) + g.teams.team();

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
    const int strip_bytes =
        problem.count() >= kRereads * problem.table_rows() ? kRereadStripBytes : kStripBytes;
    int max_shift = 0;
    while ((word_bytes << max_shift) < strip_bytes && (1 << max_shift) < kThreads) ++max_shift;
    const Teams teams(problem.width() * size_of(problem.tensors[P::kTable].dtype) / word_bytes, max_shift);
    const unsigned tiles = grid_of(ceil_div(problem.count(), teams.per_block() * kUnroll));
    arguments_ = {nullptr,         nullptr, nullptr, problem.table_rows(),
                  problem.count(), teams,   tiles,   index_fault()};
    grid_ = grid_of(int64_t{tiles} * teams.strips);
    const bool wide_index = problem.tensors[P::kIndex].dtype == Dtype::kInt64;
    kernel_ = with_word_type<Kernel>(word_bytes, [&](auto word) -> Kernel {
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
