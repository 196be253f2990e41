// What the algorithms share: their operands, their functors, and the plan that calls one.
#pragma once

#include "core/platform.cuh"
#include "primitives/problem.h"

#ifdef __HIP__
#include <functional>
#else
#include <thrust/system/cuda/execution_policy.h>
#include <cuda/std/functional>
#endif

namespace gv::primitives {

using P = PrimitiveProblem;
using Status = GV_GPU(Error_t);

#ifdef __HIP__
namespace library = std;
#else
namespace library = ::cuda::std;
#endif

// Of a sum that takes one; not zero, so that leaving it out or adding it twice shows.
constexpr int kInitial = 7;

// The same operations as the library's functors, in types that it cannot recognise.
namespace own {
template <class T>
struct negate {
  __host__ __device__ T operator()(const T& x) const { return -x; }
};
template <class T>
struct plus {
  __host__ __device__ T operator()(const T& a, const T& b) const { return a + b; }
};
template <class T>
struct less {
  __host__ __device__ bool operator()(const T& a, const T& b) const { return a < b; }
};
}  // namespace own

template <class T>
struct Operands {
  // Calls `visit` with the count, in 32 bits where it fits, as the libraries' callers do.
  template <class Visit>
  Status with_count(Visit visit) const {
    return count <= INT32_MAX ? visit(static_cast<int>(count)) : visit(count);
  }

#ifndef __HIP__
  auto policy() const { return thrust::cuda::par_nosync.on(stream); }
#endif

  // Thrust returns what the others leave on the device.
  template <class Value>
  Status store(Value* to, Value value) const {
    return GV_GPU(MemcpyAsync)(to, &value, sizeof value, GV_GPU(MemcpyHostToDevice), stream);
  }

  const T *x, *other;
  T* y;
  const int32_t* offsets;
  int64_t* selected;
  int64_t count;
  int segments;
  NativeStream stream;
  void* scratch;  // without it, CUB and rocPRIM only say how many bytes they need
  size_t& bytes;
};

template <class T>
class LibraryCall final : public Plan {
 public:
  using Body = Status (*)(const P&, const Operands<T>&);

  LibraryCall(const P& problem, Body body) : problem_(problem), body_(body) {
    info.engine = is_rocm() ? "rocprim" : problem.thrust ? "thrust" : "cub";
    // Thrust allocates for itself, and a transform needs no scratch.
    if (problem.thrust || problem.algorithm <= P::kAdd) return;
    void* const none[P::kSlots] = {};
    call(none, nullptr, info.workspace_bytes, nullptr);
    info.workspace_bytes = std::max<size_t>(info.workspace_bytes, 1);
  }

  void launch(void* const* data, void* workspace, Stream stream) override {
    size_t bytes = info.workspace_bytes;
    call(data, workspace, bytes, stream);
  }

 private:
  void call(void* const* data, void* scratch, size_t& bytes, Stream stream) const {
    const Operands<T> operands = {static_cast<const T*>(data[P::kX]),
                                  static_cast<const T*>(data[P::kOther]),
                                  static_cast<T*>(data[P::kY]),
                                  static_cast<const int32_t*>(data[P::kOffsets]),
                                  static_cast<int64_t*>(data[P::kSelected]),
                                  problem_.count(),
                                  static_cast<int>(problem_.segments()),
                                  static_cast<NativeStream>(stream),
                                  scratch,
                                  bytes};
    const char* name = P::kAlgorithmNames[problem_.algorithm];
    try {
      check(body_(problem_, operands), name);
    } catch (const std::exception& error) {
      // Thrust throws, and its bad_alloc and system_error both name the status.
      if (!std::strstr(error.what(), "cudaErrorMemoryAllocation")) throw;
      check(GV_GPU(ErrorMemoryAllocation), name);
    }
  }

  P problem_;
  Body body_;
};

template <class T>
std::unique_ptr<Plan> plan_of(const P& problem, Status (*body)(const P&, const Operands<T>&)) {
  return std::make_unique<LibraryCall<T>>(problem, body);
}

}  // namespace gv::primitives
