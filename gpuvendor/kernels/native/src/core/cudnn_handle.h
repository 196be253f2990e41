// The cuDNN handle of each device, shared by conv and SDPA.
#pragma once

#include <cudnn.h>

#include <map>

#include "core/errors.h"
#include "core/runtime.h"

namespace gv {

inline void check_cudnn(cudnnStatus_t status, const char* doing) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  fail(status == CUDNN_STATUS_ALLOC_FAILED ? Error::kOutOfMemory : Error::kRuntime, doing, ": ",
       cudnnGetErrorString(status));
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
