// Convolution through the cuDNN frontend's low-level builders, which v0.6 and 1.x share.
//
// A new shape costs one heuristic query and, as a rule, one plan: the first of the heuristic's engines that
// has acceptable numerics and builds. The fallback list is generated only after all of them have failed.
// A launch reuses its variant pack for as long as the addresses stay the same.
#include <cudnn_frontend.h>

#include <algorithm>
#include <array>
#include <optional>

#include "conv/graph.h"
#include "conv/problem.h"
#include "core/cudnn_handle.h"

namespace gv {
namespace {

namespace fe = cudnn_frontend;
using P = ConvProblem;
using Configs = std::vector<fe::ManagedOpaqueDescriptor>;

// Each configuration asked for costs a descriptor, and one of the first few nearly always builds.
constexpr int64_t kFirstConfigs = 4;

cudnnBackendDescriptorType_t operation_of(const P& problem) {
  if (problem.output == P::kY) return CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR;
  return problem.output == P::kX ? CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR
                                 : CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR;
}

int64_t uid_of(P::Slot slot) { return slot + 1; }

fe::Tensor describe(const P& problem, P::Slot slot) {
  // cuDNN infers the format from the strides, also from those of axes of length 1.
  const Layout layout = problem.tensors[slot].packed(problem.channels_last());
  return fe::TensorBuilder()
      .setDim(layout.rank, layout.shape)
      .setStrides(layout.rank, layout.strides)
      .setId(uid_of(slot))
      .setAlignment(layout.alignment)
      .setDataType(layout.dtype == Dtype::kFloat32   ? CUDNN_DATA_FLOAT
                   : layout.dtype == Dtype::kFloat16 ? CUDNN_DATA_HALF
                                                     : CUDNN_DATA_BFLOAT16)
      .build();
}

fe::OperationGraph build_graph(const P& problem, cudnnHandle_t handle) {
  const fe::Tensor x = describe(problem, P::kX), w = describe(problem, P::kW), y = describe(problem, P::kY);
  const int spatial = problem.spatial();
  const auto convolution = fe::ConvDescBuilder()
                               .setDataType(CUDNN_DATA_FLOAT)
                               .setMathMode(CUDNN_CROSS_CORRELATION)
                               .setNDims(spatial)
                               .setStrides(spatial, problem.stride)
                               .setPrePadding(spatial, problem.padding)
                               .setPostPadding(spatial, problem.padding)
                               .setDilation(spatial, problem.dilation)
                               .build();
  fe::OperationBuilder builder(operation_of(problem));
  if (problem.output == P::kY) {
    builder.setxDesc(x).setwDesc(w).setyDesc(y);
  } else if (problem.output == P::kX) {
    builder.setdxDesc(x).setwDesc(w).setdyDesc(y);
  } else {
    builder.setxDesc(x).setdwDesc(w).setdyDesc(y);
  }
  const auto operation = builder.setcDesc(convolution).setAlpha(1.0f).setBeta(0.0f).build();
  std::array<const fe::Operation*, 1> operations = {&operation};
  return fe::OperationGraphBuilder()
      .setHandle(handle)
      .setOperationGraph(operations.size(), operations.data())
      .build();
}

bool acceptable(const P& problem, cudnnBackendDescriptor_t config) {
  if (problem.deterministic && fe::hasNumericalNote<CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC>(config))
    return false;
  if (problem.tensors[P::kX].dtype != Dtype::kFloat32) return true;
  if (fe::hasNumericalNote<CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS>(config)) return false;
  return problem.tf32 || !fe::hasNumericalNote<CUDNN_NUMERICAL_NOTE_TENSOR_CORE>(config);
}

// As opposed to its declining the problem.
bool is_fault(const std::string& message) {
  return mentions(message, "CUDNN_STATUS_INTERNAL_ERROR") ||
         mentions(message, "CUDNN_STATUS_EXECUTION_FAILED");
}

// Looks for the first engine configuration that gives a plan.
class Search {
 public:
  Search(const P& problem, cudnnHandle_t handle)
      : problem_(problem), handle_(handle), graph_(build_graph(problem, handle)) {}

  // The heuristic's best `count` configurations, or all of them.
  Configs heuristic(std::optional<int64_t> count) {
    try {
      auto heuristics = fe::EngineHeuristicsBuilder()
                            .setOperationGraph(graph_)
                            .setHeurMode(CUDNN_HEUR_MODE_INSTANT)
                            .build();
      return heuristics.getEngineConfig(count ? *count : heuristics.getEngineConfigCount());
    } catch (fe::cudnnException& error) {
      note(error);
      return {};
    }
  }

  Configs fallback() {
    ++counters.fallback_lists;
    try {
      auto list = fe::EngineFallbackListBuilder()
                      .setOperationGraph(graph_)
                      .setOperation(operation_of(problem_))
                      .build();
      return list.getFallbackList();
    } catch (fe::cudnnException& error) {
      note(error);
      return {};
    }
  }

  std::unique_ptr<fe::ExecutionPlan> first_plan(Configs configs, size_t skip = 0) {
    for (size_t i = skip; i < configs.size(); ++i) {
      try {
        if (!acceptable(problem_, configs[i]->get_backend_descriptor())) continue;
        return std::make_unique<fe::ExecutionPlan>(fe::ExecutionPlanBuilder()
                                                       .setHandle(handle_)
                                                       .setEngineConfig(configs[i], graph_.getTag())
                                                       .build());
      } catch (fe::cudnnException& error) {
        note(error);
      }
    }
    return nullptr;
  }

  void require_an_engine() {
    const auto any_acceptable = [&](const Configs& configs) {
      return std::any_of(configs.begin(), configs.end(), [&](const auto& config) {
        return acceptable(problem_, config->get_backend_descriptor());
      });
    };
    if (any_acceptable(heuristic(kFirstConfigs)) || any_acceptable(heuristic(std::nullopt))) return;
    if (!any_acceptable(fallback())) give_up();
  }

  [[noreturn]] void give_up() const {
    if (!fault_.empty()) fail(Error::kRuntime, "planning the convolution: ", fault_);
    fail_in_cudnn(Error::kUnsupported, "cuDNN has no engine for this convolution", last_refusal_);
  }

 private:
  void note(fe::cudnnException& error) {
    // To go on would give a slower engine, or none, only because the GPU is crowded.
    if (is_out_of_memory(error.what())) fail(Error::kOutOfMemory, "planning the convolution: ", error.what());
    (is_fault(error.what()) ? fault_ : last_refusal_) = error.what();
  }

  const P& problem_;
  cudnnHandle_t handle_;
  fe::OperationGraph graph_;
  std::string last_refusal_ = "none is offered with the numerics asked for";
  std::string fault_;
};

class CudnnConv final : public Plan {
 public:
  explicit CudnnConv(const P& problem) : handle_(CudnnHandle::of(problem.device)) {
    Search search(problem, handle_.on(nullptr));
    std::optional<Configs> fallback;
    if (knobs.eager_fallback) fallback = search.fallback();
    if (!knobs.reject_heuristic) {
      plan_ = search.first_plan(search.heuristic(kFirstConfigs));
      if (!plan_) plan_ = search.first_plan(search.heuristic(std::nullopt), kFirstConfigs);
    }
    if (!plan_) {
      info.from_fallback = true;
      plan_ = search.first_plan(fallback ? *fallback : search.fallback());
    }
    if (!plan_) search.give_up();
    info.engine = plan_->getTag();
    info.workspace_bytes = plan_->getWorkspaceSize();
  }

  void launch(void* const* data, void* workspace, Stream stream) override {
    Addresses addresses = {data[P::kX], data[P::kW], data[P::kY], workspace};
    if (!pack_ || addresses != packed_) {
      int64_t uids[] = {uid_of(P::kX), uid_of(P::kW), uid_of(P::kY)};
      pack_ = fe::VariantPackBuilder()
                  .setWorkspacePointer(workspace)
                  .setDataPointers(P::kSlots, addresses.data())
                  .setUids(P::kSlots, uids)
                  .build()
                  .get_desc();
      packed_ = addresses;
    }
    check_cudnn(
        cudnnBackendExecute(handle_.on(stream), plan_->get_raw_desc(), pack_->get_backend_descriptor()),
        "running the convolution");
  }

 private:
  using Addresses = std::array<void*, P::kSlots + 1>;

  CudnnHandle& handle_;
  std::unique_ptr<fe::ExecutionPlan> plan_;
  fe::ManagedOpaqueDescriptor pack_;
  Addresses packed_ = {};
};

}  // namespace

std::unique_ptr<Plan> make_plan(const ConvProblem& problem) {
  if (problem.graph) return make_graph_plan(problem);
  try {
    if (knobs.support_only) {
      Search(problem, CudnnHandle::of(problem.device).on(nullptr)).require_an_engine();
      return nullptr;
    }
    return std::make_unique<CudnnConv>(problem);
  } catch (fe::cudnnException& error) {
    if (is_fault(error.what())) fail_in_cudnn(Error::kRuntime, "planning the convolution", error.what());
    fail_in_cudnn(Error::kUnsupported, "cuDNN declined this convolution", error.what());
  }
}

}  // namespace gv
