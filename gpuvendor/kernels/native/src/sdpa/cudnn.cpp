// Attention through the cuDNN frontend's graph API, which fuses it into one flash-attention kernel.
//
// The graph says what the caller asked for and nothing more. In particular it adds no padding mask of its own
// for lengths that do not fill a tile: such workarounds are the frontend's job, and the suite is here to see
// whether it does them.
#include "core/errors.h"
#include "sdpa/problem.h"

#if __has_include(<cudnn_frontend/graph_interface.h>)

#include "core/cudnn_graph.h"

namespace gv {
namespace {

using P = SdpaProblem;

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

class CudnnSdpa final : public GraphPlan {
 public:
  explicit CudnnSdpa(const P& problem)
      : GraphPlan(problem.device, problem.tensors[P::kQ].dtype), problem_(problem) {
    if (!problem.fp8()) problem.backward() ? backward() : forward();
#if GV_RECENT_FRONTEND
    if (problem.fp8()) problem.backward() ? backward_fp8() : forward_fp8();
#else
    if (const char* feature = problem.extra_feature())
      fail(Error::kUnsupported, feature, " needs cuDNN frontend 1.12 or later");
#endif
    build({fe::HeurMode_t::A});
  }

 private:
  void forward() {
    auto attributes = common<fe::graph::SDPA_attributes>();
    ask_for_lse(attributes, has(P::kLse), 0);
    const auto [out, lse] = graph_.sdpa(read(P::kQ), read(P::kK), read(P::kV), attributes);
    write(out, P::kOut);
    write(lse, P::kLse);
  }

  void backward() {
    auto attributes = common<fe::graph::SDPA_backward_attributes>();
    if (problem_.deterministic) attributes.set_deterministic_algorithm(true);
    const auto [dq, dk, dv] = graph_.sdpa_backward(read(P::kQ), read(P::kK), read(P::kV), read(P::kOut),
                                                   read(P::kDout), read(P::kLse), attributes);
    write(dq, P::kDq);
    write(dk, P::kDk);
    write(dv, P::kDv);
  }

#if GV_RECENT_FRONTEND
  void forward_fp8() {
    auto attributes = common<fe::graph::SDPA_fp8_attributes>();
    ask_for_lse(attributes, has(P::kLse), 0);
    const auto s = scales();
    const auto results = graph_.sdpa_fp8(read(P::kQ), read(P::kK), read(P::kV), s[0], s[1], s[2], s[3], s[4],
                                         s[5], attributes);
    write(results[0], P::kOut);
    write(results[1], P::kLse);
    for (int i = 0; i < 2; ++i) output(results[2 + i], element(P::kAmax, i));
  }

  void backward_fp8() {
    const auto attributes = common<fe::graph::SDPA_fp8_backward_attributes>();
    const auto s = scales();
    const auto results = graph_.sdpa_fp8_backward(read(P::kQ), read(P::kK), read(P::kV), read(P::kOut),
                                                  read(P::kDout), read(P::kLse), s[0], s[1], s[2], s[3], s[4],
                                                  s[5], s[6], s[7], s[8], s[9], s[10], s[11], attributes);
    write(results[0], P::kDq);
    write(results[1], P::kDk);
    write(results[2], P::kDv);
    for (int i = 0; i < 4; ++i) output(results[3 + i], element(P::kAmax, i));
  }

  std::vector<Tensor> scales() {
    std::vector<Tensor> tensors;
    for (int i = 0; i < problem_.tensors[P::kScales].shape[0]; ++i)
      tensors.push_back(input(element(P::kScales, i)));
    return tensors;
  }

  template <class Attributes>
  void add_window_and_pages(Attributes& attributes) {
    constexpr bool kForward = std::is_same_v<Attributes, fe::graph::SDPA_attributes>;
    if constexpr (kForward || std::is_same_v<Attributes, fe::graph::SDPA_backward_attributes>) {
      if (problem_.window) attributes.set_sliding_window_length(problem_.window);
    } else if (problem_.window || has(P::kPageTable)) {
      fail(Error::kUnsupported, "the frontend has no window or pages for this fp8 pass");
    }
    if constexpr (kForward) {
      if (!has(P::kPageTable)) return;
      attributes.set_paged_attention_k_table(read(P::kPageTable))
          .set_paged_attention_v_table(read(P::kPageTable))
          .set_paged_attention_max_seq_len_kv(problem_.keys());
    }
  }
#endif

  template <class Attributes>
  Attributes common() {
    Attributes attributes;
    attributes.set_name("sdpa").set_attn_scale(static_cast<float>(problem_.scale()));
    if (problem_.causal && !problem_.bottom_right) attributes.set_causal_mask(true);
    if (has(P::kBias)) attributes.set_bias(read(P::kBias));
    if (has(P::kQLengths))
      attributes.set_padding_mask(true).set_seq_len_q(read(P::kQLengths)).set_seq_len_kv(read(P::kKvLengths));
#if GV_RECENT_FRONTEND
    if (problem_.bottom_right) attributes.set_causal_mask_bottom_right(true);
    add_window_and_pages(attributes);
#endif
    return attributes;
  }

  bool has(P::Slot slot) const { return static_cast<bool>(problem_.tensors[slot]); }

  Port port(P::Slot slot) const { return {P::kNames[slot], problem_.tensors[slot], slot}; }

  // One number of a vector, as a tensor of its own.
  Port element(P::Slot slot, int index) const {
    Port scalar = port(slot);
    scalar.offset = index * scalar.layout.strides[0] * size_of(scalar.layout.dtype);
    scalar.layout.rank = 0;
    return scalar;
  }

  Tensor read(P::Slot slot) { return with_offsets(input(port(slot)), slot); }

  void write(const Tensor& tensor, P::Slot slot) {
    if (has(slot)) output(with_offsets(tensor, slot), port(slot));
  }

  Tensor with_offsets(const Tensor& tensor, P::Slot slot) {
    const P::Slot offsets = P::offsets_of(slot);
    if (offsets == P::kSlots || !has(offsets)) return tensor;
    if (!offsets_[offsets]) offsets_[offsets] = input(port(offsets));
    tensor->set_ragged_offset(offsets_[offsets]);
    return tensor;
  }

  const P& problem_;           // only while the graph is written
  Tensor offsets_[P::kSlots];  // a tensor and its gradient share theirs
};

}  // namespace

std::unique_ptr<Plan> make_plan(const SdpaProblem& problem) { return std::make_unique<CudnnSdpa>(problem); }

}  // namespace gv

#else

std::unique_ptr<gv::Plan> gv::make_plan(const SdpaProblem&) {
  fail(Error::kUnsupported, "this cuDNN frontend has no graph API, which attention needs");
}

#endif
