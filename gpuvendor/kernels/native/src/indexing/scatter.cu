// Scatter: table[index[i]] = values[i], or +=.
//
// The indices are checked and become 32-bit (row, position) pairs, which a stable radix sort orders over only
// the bits that the table's height needs. Equal rows are then neighbours, and assign.cuh or accumulate.cuh
// writes each row once. To sum rows of one element, the sort carries the value in place of its position,
// which saves a memory sector for every entry.
//
// Accumulation has a sort of its own, radix.cuh. Assignment takes the library's, so that this family is
// evidence for a pin of CUB or rocPRIM.
#include <algorithm>

#include "indexing/accumulate.cuh"
#include "indexing/assign.cuh"
#include "indexing/radix.cuh"

namespace gv {
namespace {

using P = IndexingProblem;

struct MakePairs {
  Indices indices;
  const void* values;
  int carried_bytes;  // of a value that takes its position's place, or 0
  Pairs pairs;
  radix::Counts counts;  // for the first pass of our own sort, or null
  uint32_t* rejected;    // without that sort
};

__global__ void __launch_bounds__(kThreads) make_pairs(MakePairs m) {
  await_previous_kernel();
  using namespace grouping;
  const int64_t first = first_entry(), count = m.indices.count;
  uint32_t rows[kItems];
  const bool rejected = m.indices.read(first, kWarp, count, rows);
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    const int64_t at = first + i * kWarp;
    if (at >= count) break;
    m.pairs.rows[at] = rows[i];
    m.pairs.positions[at] = m.carried_bytes == 0   ? static_cast<uint32_t>(at)
                            : m.carried_bytes == 2 ? load_once(static_cast<const uint16_t*>(m.values) + at)
                                                   : load_once(static_cast<const uint32_t*>(m.values) + at);
  }
  if (m.counts.of_tiles) {
    m.counts.count(rows);
    m.counts.record_rejection(rejected);
  } else if (rejected) {
    *m.rejected = true;
  }
}

class ScatterPlan final : public Plan {
 public:
  explicit ScatterPlan(const P& problem) : bits_(problem.row_bits()), sums_(problem.kind == P::kAccumulate) {
    const int64_t count = problem.count();
    pairs_.indices = Indices(problem);
    scatter_.count = count;
    sums_ ? plan_accumulate(problem) : plan_assign(problem);

    Carver carver;
    if (!sums_) rejected_at_ = carver.take(sizeof(uint32_t));
    for (size_t& offset : pairs_at_) offset = carver.take(count * sizeof(uint32_t));
    scratch_bytes_ = sums_ ? radix::Sort(count, bits_, nullptr).bytes() : sort_scratch_bytes(count, bits_);
    scratch_at_ = carver.take(scratch_bytes_);
    heads_at_ = carver.take(scatter_.tiles * problem.width() * sizeof(float));
    tails_at_ = carver.take(scatter_.tiles * problem.width() * sizeof(float));
    info.workspace_bytes = carver.total();
  }

  void launch(void* const* data, void* workspace, Stream stream) override {
    const auto buffer = [&](int which) { return part_of<uint32_t>(workspace, pairs_at_[which]); };
    const Pairs spare = {buffer(2), buffer(3)};
    const uint32_t count = scatter_.count;
    void* scratch = part_of<void>(workspace, scratch_at_);
    const radix::Sort own_sort(count, bits_, scratch);
    pairs_.indices.data = data[P::kIndex];
    pairs_.values = data[P::kRows];
    pairs_.pairs = {buffer(0), buffer(1)};
    if (sums_) {
      pairs_.counts = own_sort.first_counts();
      scatter_.rejected = own_sort.rejections();
    } else {
      scatter_.rejected = pairs_.rejected = part_of<uint32_t>(workspace, rejected_at_);
      fill(pairs_.rejected, 0, sizeof(uint32_t), stream);
    }
    launch_kernel(make_pairs, grouping::tiles_of(count), stream, pairs_);

    scatter_.pairs = sums_ ? own_sort.finish(pairs_.pairs, spare, stream)
                           : sort_pairs(pairs_.pairs, spare, count, bits_, scratch, scratch_bytes_, stream);
    scatter_.table = data[P::kTable];
    scatter_.values = data[P::kRows];
    scatter_.heads = part_of<float>(workspace, heads_at_);
    scatter_.tails = part_of<float>(workspace, tails_at_);
    for (const auto& step : steps_) step.launch_early(stream, scatter_);
  }

 private:
  using Kernel = void (*)(SortedScatter);

  void plan_assign(const P& problem) {
    const int word_bytes = problem.word_bytes();
    const Teams teams(problem.width() * size_of(problem.tensors[P::kTable].dtype) / word_bytes,
                      assign::kMaxTeamShift);
    scatter_.teams = teams;
    const Kernel kernel = with_word_type<Kernel>(
        word_bytes, [](auto word) -> Kernel { return assign::copy_last_of_runs<decltype(word)>; });
    steps_.push_back(
        {kernel, grid_of(ceil_div(problem.count(), teams.per_block() * assign::kUnroll) * teams.strips)});
    info.engine = "assign" + std::to_string(word_bytes);
  }

  void plan_accumulate(const P& problem) {
    with_float_type(problem.tensors[P::kTable].dtype, [&](auto element) {
      using T = decltype(element);
      problem.word_bytes() == 16 ? plan_sums<T, 16 / sizeof(T)>(problem) : plan_sums<T, 1>(problem);
    });
  }

  template <class T, int kCount>
  void plan_sums(const P& problem) {
    using namespace accumulate;
    const Teams teams(problem.width() / kCount, kMaxTeamShift);
    const auto tiles_with = [&](int chunk) { return ceil_div(problem.count(), teams.per_block() * chunk); };
    int chunk = std::min(kMaxChunk, kMaxTile / teams.per_block());
    while (chunk > kMinChunk && tiles_with(chunk) * teams.strips < kEnoughBlocks) chunk /= 2;
    scatter_.teams = teams;
    scatter_.chunk = chunk;
    scatter_.carried = problem.width() == 1;
    if (scatter_.carried) pairs_.carried_bytes = sizeof(T);
    scatter_.tiles = tiles_with(chunk);
    steps_.push_back({sum_tiles<T, kCount>, grid_of(scatter_.tiles * teams.strips)});
    if (scatter_.tiles > 1) {
      // Odd, or runs whose length is a power of two would all start in the same few blocks.
      const int64_t blocks = ceil_div(scatter_.tiles, teams.per_block()) | 1;
      steps_.push_back({join_tiles<T, kCount>, grid_of(blocks * teams.strips)});
    }
    info.engine = "accumulate" + std::to_string(sizeof(T) * kCount);
  }

  int bits_;
  bool sums_;
  MakePairs pairs_ = {};
  SortedScatter scatter_ = {};
  std::vector<Step<SortedScatter>> steps_;
  size_t rejected_at_ = 0, pairs_at_[4], scratch_at_, scratch_bytes_, heads_at_, tails_at_;
};

}  // namespace

std::unique_ptr<Plan> make_scatter_plan(const P& problem) { return std::make_unique<ScatterPlan>(problem); }

}  // namespace gv
