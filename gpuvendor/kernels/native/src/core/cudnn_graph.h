// A plan made through the cuDNN frontend's graph API. A family's subclass writes the graph and calls build().
#pragma once

#include <cudnn_frontend.h>

#include "core/cudnn_handle.h"
#include "core/plan.h"

// Older releases of the graph API get plain attention alone: they lack some of the calls that the rest makes.
#define GV_RECENT_FRONTEND (CUDNN_FRONTEND_VERSION >= 11200)

namespace gv {

namespace fe = cudnn_frontend;

class GraphPlan : public Plan {
 public:
  void launch(void* const* data, void* workspace, Stream stream) override {
    // A new map each time: the frontend adds to it, among other things addresses on its own stack.
    std::unordered_map<int64_t, void*> addresses(2 * ports_.size());
    for (size_t i = 0; i < ports_.size(); ++i)
      addresses.emplace(i + 1, static_cast<char*>(data[ports_[i].slot]) + ports_[i].offset);
    check(graph_.execute(handle_.on(stream), addresses, workspace), "running the graph");
  }

 protected:
  using Tensor = std::shared_ptr<fe::graph::Tensor_attributes>;

  // A tensor of the graph, which starts `offset` bytes into the operand in `slot`.
  struct Port {
    const char* name;
    Layout layout;
    int64_t slot;
    int64_t offset = 0;
  };

  GraphPlan(int device, Dtype io_type) : handle_(CudnnHandle::of(device)) {
    graph_.set_io_data_type(type_of(io_type))
        .set_intermediate_data_type(fe::DataType_t::FLOAT)
        .set_compute_data_type(fe::DataType_t::FLOAT);
  }

  Tensor input(const Port& port) {
    fe::graph::Tensor_attributes tensor;
    describe(tensor, port);
    return graph_.tensor(tensor);
  }

  void output(const Tensor& tensor, const Port& port) { describe(tensor->set_output(true), port); }

  void build(const std::vector<fe::HeurMode_t>& modes, const std::vector<fe::NumericalNote_t>& barred = {}) {
    const cudnnHandle_t handle = handle_.on(nullptr);
    // This needs no GPU memory, so a refusal stands however full the GPU is.
    if (auto status = graph_.validate(); status.is_bad())
      fail(kind_of(status.get_code()), "validating the graph: ", status.get_message());
    check(graph_.build_operation_graph(handle), "building the graph");
    check(graph_.create_execution_plans(modes), "asking for engines");
    if (!barred.empty()) graph_.deselect_numeric_notes(barred);
    check(graph_.check_support(handle), "checking the engines");
    if (knobs.support_only) return;
    auto built = graph_.build_plans(handle);
#if GV_RECENT_FRONTEND
    if (built.is_bad()) {  // which does not say why, as a try of one engine does
      auto first = graph_.build_plan_at_index(handle, 0);
      if (first.is_bad() && is_out_of_memory(first.get_message())) built = first;
    }
#endif
    check(built, "building the plan");
    info.workspace_bytes = graph_.get_workspace_size();
#if GV_RECENT_FRONTEND
    check(graph_.get_plan_name(info.engine), "naming the plan");
#endif
  }

  fe::graph::Graph graph_;

 private:
  static fe::DataType_t type_of(Dtype dtype) {
    using T = fe::DataType_t;
    constexpr T kTypes[] = {T::NOT_SET, T::FLOAT, T::HALF, T::BFLOAT16, T::INT32, T::INT64, T::FP8_E4M3};
    return kTypes[static_cast<int>(dtype)];
  }

  static Error::Kind kind_of(fe::error_code_t code) {
    const bool declined = code == fe::error_code_t::GRAPH_NOT_SUPPORTED ||
                          code == fe::error_code_t::HEURISTIC_QUERY_FAILED ||
                          code == fe::error_code_t::GRAPH_EXECUTION_PLAN_CREATION_FAILED;
    return declined ? Error::kUnsupported : Error::kRuntime;
  }

  static void check(fe::error_t status, const char* doing) {
    if (status.is_good()) return;
    const auto code = status.get_code();
    std::string message = status.get_message();
    // Before cuDNN's reasons comes a list of the graph's nodes, which would make each refusal unlike the
    // next.
    const size_t reasons = message.find("CUDNN_STATUS_");
    if (code == fe::error_code_t::HEURISTIC_QUERY_FAILED && reasons != std::string::npos)
      message.erase(0, reasons);
    fail_in_cudnn(kind_of(code), doing, message);
  }

  void describe(fe::graph::Tensor_attributes& tensor, const Port& port) {
    Dims dims = port.layout.dims(), strides = port.layout.steps();
    dims.resize(std::max<size_t>(4, dims.size()), 1);
    strides.resize(dims.size(), 1);
    ports_.push_back(port);
    tensor.set_name(port.name).set_uid(ports_.size()).set_dim(dims).set_stride(strides);
    tensor.set_data_type(type_of(port.layout.dtype));
  }

  CudnnHandle& handle_;
  std::vector<Port> ports_;  // a tensor's uid is its position here, from 1
};

}  // namespace gv
