// Attention without a vendor library: chooses and launches the kernels of online_softmax.cuh.
#include <algorithm>

#include "sdpa/online_softmax.cuh"
#include "sdpa/problem.h"

namespace gv {
namespace {

using namespace attention;
using P = SdpaProblem;

constexpr std::pair<P::Slot, Operand Attention::*> kOperands[] = {
    {P::kQ, &Attention::q},     {P::kK, &Attention::k},       {P::kV, &Attention::v},
    {P::kOut, &Attention::out}, {P::kBias, &Attention::bias}, {P::kDout, &Attention::dout},
    {P::kDq, &Attention::dq},   {P::kDk, &Attention::dk},     {P::kDv, &Attention::dv}};

class PortableSdpa final : public Plan {
 public:
  explicit PortableSdpa(const P& problem) {
    const Layout &q = problem.tensors[P::kQ], &v = problem.tensors[P::kV];
    const int64_t widest = std::max(q.shape[3], v.shape[3]);
    if (const char* feature = problem.extra_feature())
      fail(Error::kUnsupported, "portable attention does not take ", feature);
    if (!problem.tensors[P::kLse].contiguous())
      fail(Error::kUnsupported, "portable attention takes only a contiguous lse");
    if (widest > kMaxHead) fail(Error::kUnsupported, "portable attention takes head sizes up to ", kMaxHead);
    if (std::max(q.shape[2], v.shape[2]) > INT32_MAX - kTile)
      fail(Error::kUnsupported, "portable attention takes lengths below 2^31");
    for (const auto& [slot, member] : kOperands) {
      const Layout& layout = problem.tensors[slot];
      const auto step = [&](int axis) { return layout.shape[axis] == 1 ? 0 : layout.strides[axis]; };
      arguments_.*member = {nullptr, step(0), step(1), step(2)};
    }
    arguments_.heads = q.shape[1];
    arguments_.group = q.shape[1] / v.shape[1];
    arguments_.queries = q.shape[2];
    arguments_.keys = v.shape[2];
    arguments_.head_size = q.shape[3];
    arguments_.value_size = v.shape[3];
    arguments_.scale = problem.scale();
    arguments_.causal = problem.causal;
    if (q.dtype == Dtype::kFloat16) {
      widest > kMaxHead / 2 ? choose<Float16, kMaxHead>(problem) : choose<Float16, kMaxHead / 2>(problem);
    } else {
      widest > kMaxHead / 2 ? choose<BFloat16, kMaxHead>(problem) : choose<BFloat16, kMaxHead / 2>(problem);
    }
    info.engine = "online-softmax-wave" + std::to_string(kWave);
    if (problem.backward()) info.workspace_bytes = sizeof(float) * problem.tensors[P::kLse].elements();
  }

  void launch(void* const* data, void* workspace, Stream stream) override {
    for (const auto& [slot, member] : kOperands) (arguments_.*member).data = data[slot];
    arguments_.lse = static_cast<float*>(data[P::kLse]);
    arguments_.delta = static_cast<float*>(workspace);
    arguments_.q_lengths = static_cast<const int32_t*>(data[P::kQLengths]);
    arguments_.kv_lengths = static_cast<const int32_t*>(data[P::kKvLengths]);
    for (const auto& step : steps_) launch_kernel(step.kernel, step.grid, stream, arguments_);
  }

 private:
  template <class T, int kHead>
  void choose(const P& problem) {
    const auto grid_over = [&](P::Slot slot) {
      const int64_t* shape = problem.tensors[slot].shape;
      return grid_of(shape[0] * shape[1] * ceil_div(shape[2], kTile));
    };
    if (problem.backward()) {
      steps_ = {{find_deltas<T>, grid_over(P::kQ)},
                {backward_queries<T, kHead>, grid_over(P::kQ)},
                {backward_keys<T, kHead>, grid_over(P::kK)}};
    } else {
      steps_ = {{forward<T, kHead>, grid_over(P::kQ)}};
    }
  }

  Attention arguments_ = {};
  std::vector<Step<Attention>> steps_;
};

}  // namespace

std::unique_ptr<Plan> make_plan(const SdpaProblem& problem) {
  return std::make_unique<PortableSdpa>(problem);
}

}  // namespace gv
