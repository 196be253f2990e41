// The planners and the real frontend, over a cuDNN backend that offers one engine and fails to plan it.
// Usage: conv|graph|sdpa|invalid STATUS roomy|crowded. Prints the kind of the error.
#include <cudnn.h>

#include <iostream>
#include <string>

#include "conv/problem.h"
#include "core/errors.h"
#include "sdpa/problem.h"

static cudnnStatus_t failure;
static bool is_crowded;

bool gv::has_less_free_memory(size_t) { return is_crowded; }

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  *handle = reinterpret_cast<cudnnHandle_t>(&failure);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type,
                                           cudnnBackendDescriptor_t* made) {
  *made = new cudnnBackendDescriptorType_t(type);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t) { return CUDNN_STATUS_SUCCESS; }

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t, cudnnBackendAttributeName_t,
                                       cudnnBackendAttributeType_t, int64_t, const void*) {
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t room, int64_t* count,
                                       void* value) {
  if (room && type == CUDNN_TYPE_INT64) *static_cast<int64_t*>(value) = 0;
  if (room && type == CUDNN_TYPE_INT32) *static_cast<int32_t*>(value) = 0;
  if (count) *count = name == CUDNN_ATTR_ENGINEHEUR_RESULTS;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
  const auto type = *static_cast<cudnnBackendDescriptorType_t*>(descriptor);
  return type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR ? failure : CUDNN_STATUS_SUCCESS;
}

cudaError_t cudaGetDevice(int* device) {
  *device = 0;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int) {
  *properties = {};
  properties->major = 9;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr which, int) {
  *value = which == cudaDevAttrComputeCapabilityMajor ? 9 : 0;
  return cudaSuccess;
}

static void plan(const std::string& family) {
  gv::Layout tensor{gv::Dtype::kFloat16, 4, 32, {64, 64, 64, 64}, {64 * 64 * 64, 64 * 64, 64, 1}};
  if (family == "invalid") tensor.shape[3] = 4;  // a head size that the frontend itself refuses
  if (family == "sdpa" || family == "invalid") {
    gv::SdpaProblem attention;
    for (auto slot : {attention.kQ, attention.kK, attention.kV, attention.kOut})
      attention.tensors[slot] = tensor;
    gv::make_plan(attention);
    return;
  }
  gv::ConvProblem conv;
  conv.tensors[conv.kX] = conv.tensors[conv.kW] = tensor;
  conv.tensors[conv.kY] = {gv::Dtype::kFloat16, 4, 32, {64, 64, 1, 1}, {64, 1, 1, 1}};
  conv.stride[0] = conv.stride[1] = conv.dilation[0] = conv.dilation[1] = 1;
  conv.graph = family == "graph";
  gv::make_plan(conv);
}

int main(int, char** argv) {
  failure = static_cast<cudnnStatus_t>(std::stoi(argv[2]));
  is_crowded = std::string(argv[3]) == "crowded";
  try {
    plan(argv[1]);
  } catch (const gv::Error& error) {
    const char* kinds[] = {"type", "value", "index", "unsupported", "memory", "runtime"};
    std::cout << kinds[error.kind] << "\n" << error.what() << "\n";
  }
}
