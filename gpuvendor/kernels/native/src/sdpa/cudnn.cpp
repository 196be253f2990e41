// Attention through the cuDNN frontend's graph API, which fuses it into one flash-attention kernel.
//
// The graph says what the caller asked for and nothing more. In particular it adds no padding mask of its own
// for lengths that do not fill a tile: such workarounds are the frontend's job, and the suite is here to see
// whether it does them.
#include "core/errors.h"
#include "sdpa/problem.h"

#if __has_include(<cudnn_frontend/graph_interface.h>)

#include <cudnn_frontend.h>

#include "core/cudnn_handle.h"

namespace gv {
namespace {

namespace fe = cudnn_frontend;
using P = SdpaProblem;
using Tensor = std::shared_ptr<fe::graph::Tensor_attributes>;

int64_t uid_of(int slot) { return slot + 1; }

fe::DataType_t io_type(const P& problem) {
  return problem.tensors[P::kQ].dtype == Dtype::kFloat16 ? fe::DataType_t::HALF : fe::DataType_t::BFLOAT16;
}

void check(fe::error_t status, const char* doing) {
  if (status.is_good()) return;
  const auto code = status.get_code();
  const bool declined = code == fe::error_code_t::GRAPH_NOT_SUPPORTED ||
                        code == fe::error_code_t::HEURISTIC_QUERY_FAILED ||
                        code == fe::error_code_t::GRAPH_EXECUTION_PLAN_CREATION_FAILED;
  fail(declined ? Error::kUnsupported : Error::kRuntime, doing, ": ", status.get_message());
}

// set_generate_stats replaced set_is_inference; the first overload wins where both exist.
template <class Attributes>
auto ask_for_lse(Attributes& attributes, bool wanted, int)
    -> decltype(void(attributes.set_generate_stats(wanted))) {
  attributes.set_generate_stats(wanted);
}
template <class Attributes>
void ask_for_lse(Attributes& attributes, bool wanted, long) {
  attributes.set_is_inference(!wanted);
}

class GraphWriter {
 public:
  GraphWriter(const P& problem, fe::graph::Graph& graph) : problem_(problem), graph_(graph) {}

  void forward() {
    auto attributes = common<fe::graph::SDPA_attributes>();
    const bool with_lse = static_cast<bool>(problem_.tensors[P::kLse]);
    ask_for_lse(attributes, with_lse, 0);
    const auto [out, lse] = graph_.sdpa(input(P::kQ), input(P::kK), input(P::kV), attributes);
    output(out, P::kOut);
    if (with_lse) output(lse, P::kLse);
  }

  void backward() {
    auto attributes = common<fe::graph::SDPA_backward_attributes>();
    if (problem_.deterministic) attributes.set_deterministic_algorithm(true);
    const auto [dq, dk, dv] = graph_.sdpa_backward(input(P::kQ), input(P::kK), input(P::kV), input(P::kOut),
                                                   input(P::kDout), input(P::kLse), attributes);
    output(dq, P::kDq);
    output(dk, P::kDk);
    output(dv, P::kDv);
  }

 private:
  template <class Attributes>
  Attributes common() {
    Attributes attributes;
    attributes.set_name("sdpa").set_attn_scale(static_cast<float>(problem_.scale()));
    if (problem_.causal) attributes.set_causal_mask(true);
    if (problem_.tensors[P::kBias]) attributes.set_bias(input(P::kBias));
    if (problem_.tensors[P::kQLengths]) {
      attributes.set_padding_mask(true)
          .set_seq_len_q(input(P::kQLengths))
          .set_seq_len_kv(input(P::kKvLengths));
    }
    return attributes;
  }

  void describe(fe::graph::Tensor_attributes& tensor, P::Slot slot) const {
    const Layout& layout = problem_.tensors[slot];
    Dims dims = layout.dims(), strides = layout.steps();
    dims.resize(4, 1);
    strides.resize(4, 1);
    tensor.set_name(P::kNames[slot]).set_uid(uid_of(slot)).set_dim(dims).set_stride(strides);
    tensor.set_data_type(layout.dtype == Dtype::kFloat32 ? fe::DataType_t::FLOAT
                         : layout.dtype == Dtype::kInt32 ? fe::DataType_t::INT32
                                                         : io_type(problem_));
  }

  Tensor input(P::Slot slot) {
    fe::graph::Tensor_attributes tensor;
    describe(tensor, slot);
    return graph_.tensor(tensor);
  }

  void output(const Tensor& tensor, P::Slot slot) const { describe(tensor->set_output(true), slot); }

  const P& problem_;
  fe::graph::Graph& graph_;
};

class CudnnSdpa final : public Plan {
 public:
  explicit CudnnSdpa(const P& problem) : handle_(CudnnHandle::of(problem.device)) {
    graph_.set_io_data_type(io_type(problem))
        .set_intermediate_data_type(fe::DataType_t::FLOAT)
        .set_compute_data_type(fe::DataType_t::FLOAT);
    GraphWriter writer(problem, graph_);
    problem.backward() ? writer.backward() : writer.forward();

    const cudnnHandle_t handle = handle_.on(nullptr);
    check(graph_.validate(), "validating the attention graph");
    check(graph_.build_operation_graph(handle), "building the attention graph");
    check(graph_.create_execution_plans({fe::HeurMode_t::A}), "asking for attention engines");
    check(graph_.check_support(handle), "checking the attention engines");
    check(graph_.build_plans(handle), "building the attention plan");
    info.engine = "cudnn";
    info.workspace_bytes = graph_.get_workspace_size();
    for (int slot = 0; slot < P::kSlots; ++slot) {
      if (problem.tensors[slot]) slots_.push_back(slot);
    }
  }

  void launch(void* const* data, void* workspace, Stream stream) override {
    // A new map each time: the frontend adds to it, among other things addresses on its own stack.
    std::unordered_map<int64_t, void*> addresses(2 * P::kSlots);
    for (const int slot : slots_) addresses.emplace(uid_of(slot), data[slot]);
    check(graph_.execute(handle_.on(stream), addresses, workspace), "running attention");
  }

 private:
  CudnnHandle& handle_;
  fe::graph::Graph graph_;
  std::vector<int> slots_;
};

}  // namespace

std::unique_ptr<Plan> make_plan(const SdpaProblem& problem) { return std::make_unique<CudnnSdpa>(problem); }

}  // namespace gv

#else

std::unique_ptr<gv::Plan> gv::make_plan(const SdpaProblem&) {
  fail(Error::kUnsupported, "this cuDNN frontend has no graph API, which attention needs");
}

#endif
