// Convolution through the frontend's graph API, with a bias and a ReLU fused into the forward pass.
// A header, so that the frontend is compiled once for both ways of calling it.
#pragma once

#include "conv/problem.h"
#include "core/errors.h"

#if __has_include(<cudnn_frontend/graph_interface.h>)
#include "core/cudnn_graph.h"
#endif

namespace gv {

#if defined(GV_RECENT_FRONTEND) && GV_RECENT_FRONTEND

class GraphConv final : public GraphPlan {
  using P = ConvProblem;

 public:
  explicit GraphConv(const P& problem)
      : GraphPlan(problem.device, problem.tensors[P::kX].dtype), problem_(problem) {
    Tensor result;
    if (problem.output == P::kY) {
      result =
          fused(graph_.conv_fprop(read(P::kX), read(P::kW), geometry<fe::graph::Conv_fprop_attributes>()));
    } else if (problem.output == P::kX) {
      result = graph_.conv_dgrad(read(P::kY), read(P::kW), geometry<fe::graph::Conv_dgrad_attributes>());
    } else {
      result = graph_.conv_wgrad(read(P::kY), read(P::kX), geometry<fe::graph::Conv_wgrad_attributes>());
    }
    output(result, port(problem.output));
    build({fe::HeurMode_t::A, fe::HeurMode_t::FALLBACK}, barred_numerics());
  }

 private:
  template <class Attributes>
  Attributes geometry() const {
    const auto per_axis = [&](const int64_t* values) { return Dims(values, values + problem_.spatial()); };
    Attributes attributes;
    attributes.set_padding(per_axis(problem_.padding))
        .set_stride(per_axis(problem_.stride))
        .set_dilation(per_axis(problem_.dilation));
    return attributes;
  }

  Tensor fused(Tensor y) {
    const auto mode = [](fe::PointwiseMode_t mode) {
      return fe::graph::Pointwise_attributes().set_mode(mode);
    };
    // Left to itself, the frontend would make the tensors in between channels-last.
    const Layout layout = port(P::kY).layout;
    const auto like_y = [&](const Tensor& tensor) {
      tensor->set_dim(layout.dims()).set_stride(layout.steps());
      return tensor;
    };
    if (problem_.bias) {
      Layout bias = layout;
      for (int axis = 0; axis < bias.rank; ++axis) bias.shape[axis] = axis == 1 ? layout.shape[1] : 1;
      const Tensor added = input({"bias", bias.packed(problem_.channels_last()), P::kBias});
      y = graph_.pointwise(like_y(y), added, mode(fe::PointwiseMode_t::ADD));
    }
    return problem_.relu ? graph_.pointwise(like_y(y), mode(fe::PointwiseMode_t::RELU_FWD)) : y;
  }

  std::vector<fe::NumericalNote_t> barred_numerics() const {
    std::vector<fe::NumericalNote_t> notes;
    if (problem_.deterministic) notes.push_back(fe::NumericalNote_t::NONDETERMINISTIC);
    if (problem_.tensors[P::kX].dtype != Dtype::kFloat32) return notes;
    notes.push_back(fe::NumericalNote_t::DOWN_CONVERT_INPUTS);
    if (!problem_.tf32) notes.push_back(fe::NumericalNote_t::TENSOR_CORE);
    return notes;
  }

  Port port(P::Slot slot) const {
    return {problem_.name(slot), problem_.tensors[slot].packed(problem_.channels_last()), slot};
  }

  Tensor read(P::Slot slot) { return input(port(slot)); }

  const P& problem_;  // only while the graph is written
};

inline std::unique_ptr<Plan> make_graph_plan(const ConvProblem& problem) {
  return std::make_unique<GraphConv>(problem);
}

#else

inline std::unique_ptr<Plan> make_graph_plan(const ConvProblem&) {
  fail(Error::kUnsupported, "a convolution through the graph API needs cuDNN frontend 1.12 or later");
}

#endif

}  // namespace gv
