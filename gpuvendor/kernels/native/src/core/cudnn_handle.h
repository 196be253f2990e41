// The cuDNN handle of each device, shared by conv and SDPA.
#pragma once

#include <cudnn.h>

#include <map>
#include <string>

#include "core/errors.h"
#include "core/runtime.h"

namespace gv {

// With less of the GPU's memory free, cuDNN may be unable to load an engine's kernels.
constexpr size_t kCrowdedBelow = size_t{256} << 20;

inline bool mentions(const std::string& message, const char* word) {
  return message.find(word) != std::string::npos;
}

// Judged by the message, since the graph API passes no status on. It may drop the message too, and cuDNN has
// several vague statuses for a full GPU, so there anything but a plain refusal counts.
inline bool is_out_of_memory(const std::string& message) {
  for (const char* sign : {"ALLOC_FAILED", "ALLOCATION_FAILED", "OUT_OF_MEMORY", "out of memory"})
    if (mentions(message, sign)) return true;
  return !mentions(message, "CUDNN_STATUS_NOT_SUPPORTED") && has_less_free_memory(kCrowdedBelow);
}

[[noreturn]] inline void fail_in_cudnn(Error::Kind kind, const char* doing, const std::string& message) {
  fail(is_out_of_memory(message) ? Error::kOutOfMemory : kind, doing, ": ", message);
}

inline void check_cudnn(cudnnStatus_t status, const char* doing) {
  if (status != CUDNN_STATUS_SUCCESS) fail_in_cudnn(Error::kRuntime, doing, cudnnGetErrorString(status));
}

class CudnnHandle {
 public:
  // `device` must be current.
  static CudnnHandle& of(int device) {
    static std::map<int, CudnnHandle> handles;
    return handles.try_emplace(device).first->second;
  }

  CudnnHandle() { check_cudnn(cudnnCreate(&handle_), "starting cuDNN"); }

  cudnnHandle_t on(Stream stream) {
    // The default stream is the only one whose handle cannot have been destroyed and reused.
    if (stream != nullptr || stream_ != nullptr) {
      check_cudnn(cudnnSetStream(handle_, static_cast<cudaStream_t>(stream)), "setting cuDNN's stream");
      stream_ = stream;
    }
    return handle_;
  }

 private:
  cudnnHandle_t handle_ = nullptr;
  Stream stream_ = nullptr;
};

}  // namespace gv
