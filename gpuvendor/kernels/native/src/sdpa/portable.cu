// Attention without a vendor library: chooses and launches the kernels of forward.cuh and backward.cuh.
#include <algorithm>

#include "sdpa/backward.cuh"
#include "sdpa/forward.cuh"
#include "sdpa/problem.h"

namespace gv {
namespace {

using namespace attention;
using P = SdpaProblem;

constexpr int kBlockM = 128;  // the fewest rows that give each of eight waves a fragment
// The most rows of a passing tile that fit in shared memory: two tiles forward, and four backward.
constexpr int kForwardN = 64;
template <int kHead>
constexpr int kBackwardN = 32 * kMaxHead / kHead;

constexpr std::pair<P::Slot, Tensor Attention::*> kTensors[] = {
    {P::kQ, &Attention::q},       {P::kK, &Attention::k},     {P::kV, &Attention::v},
    {P::kOut, &Attention::out},   {P::kLse, &Attention::lse}, {P::kBias, &Attention::bias},
    {P::kDout, &Attention::dout}, {P::kDq, &Attention::dq},   {P::kDk, &Attention::dk},
    {P::kDv, &Attention::dv}};

class PortableSdpa final : public Plan {
 public:
  explicit PortableSdpa(const P& problem) {
    const Layout &q = problem.tensors[P::kQ], &v = problem.tensors[P::kV];
    const int64_t widest = std::max(q.shape[3], v.shape[3]);
    if (const char* feature = problem.extra_feature())
      fail(Error::kUnsupported, "portable attention does not take ", feature);
    if (widest > kMaxHead) fail(Error::kUnsupported, "portable attention takes head sizes up to ", kMaxHead);
    if (std::max(q.shape[2], v.shape[2]) > INT32_MAX - 2 * kBlockM)
      fail(Error::kUnsupported, "portable attention takes lengths below 2^31");
    for (const auto& [slot, member] : kTensors) {
      const Layout& layout = problem.tensors[slot];
      const auto stride = [&](int axis) { return layout.shape[axis] == 1 ? 0 : layout.strides[axis]; };
      arguments_.*member = {nullptr, stride(0), stride(1), stride(2)};
    }
    const int64_t padded = ceil_div(q.shape[2], kStatisticsPiece) * kStatisticsPiece;
    arguments_.statistics = {nullptr, q.shape[1] * padded, padded, 1};
    arguments_.heads = q.shape[1];
    arguments_.group = q.shape[1] / v.shape[1];
    arguments_.queries = q.shape[2];
    arguments_.keys = v.shape[2];
    arguments_.head_size = q.shape[3];
    arguments_.value_size = v.shape[3];
    arguments_.scale = problem.scale();
    arguments_.causal = problem.causal;
    with_half_type(q.dtype, [&](auto element) {
      using T = decltype(element);
      widest > kMaxHead / 2 ? choose<T, kMaxHead>(problem) : choose<T, kMaxHead / 2>(problem);
    });
    if (problem.backward()) info.workspace_bytes = sizeof(Statistics) * q.shape[0] * q.shape[1] * padded;
  }

  void launch(void* const* data, void* workspace, Stream stream) override {
    for (const auto& [slot, member] : kTensors) (arguments_.*member).data = data[slot];
    arguments_.statistics.data = workspace;
    arguments_.q_lengths = static_cast<const int32_t*>(data[P::kQLengths]);
    arguments_.kv_lengths = static_cast<const int32_t*>(data[P::kKvLengths]);
    for (const auto& step : steps_) step.launch(stream, arguments_);
  }

 private:
  template <class T, int kHead>
  void choose(const P& problem) {
    const auto grid_over = [&](P::Slot slot) {
      const int64_t* shape = problem.tensors[slot].shape;
      return grid_of(shape[0] * shape[1] * ceil_div(shape[2], kBlockM));
    };
    if (problem.backward()) {
      constexpr int kBlockN = kBackwardN<kHead>;
      using Tiles = BackwardTiles<T, kHead, kBlockN>;
      steps_ = {{backward_queries<T, kHead, kBlockM, kBlockN>, grid_over(P::kQ), sizeof(Tiles)},
                {backward_keys<T, kHead, kBlockM, kBlockN>, grid_over(P::kK), sizeof(Tiles)}};
    } else {
      steps_ = {{forward<T, kHead, kBlockM, kForwardN>, grid_over(P::kQ),
                 sizeof(ForwardTiles<T, kHead, kForwardN>)}};
    }
    info.engine = "flash-head" + std::to_string(kHead);
  }

  Attention arguments_ = {};
  std::vector<Step<Attention>> steps_;
};

}  // namespace

std::unique_ptr<Plan> make_plan(const SdpaProblem& problem) {
  return std::make_unique<PortableSdpa>(problem);
}

}  // namespace gv
