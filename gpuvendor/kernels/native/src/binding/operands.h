// Reads the tensors of one call, without a copy, and settles its device and stream.
#pragma once

#include "binding/dlpack.h"
#include "binding/function.h"
#include "core/layout.h"
#include "core/runtime.h"

namespace gv {

class Operands {
 public:
  enum Use { kRead, kWrite };

  static Use written_if(bool written) { return written ? kWrite : kRead; }

  // With `stream` None, the call runs on the current stream of the first tensor's library.
  explicit Operands(const Call& call);

  Layout add(int slot, const Parameter& parameter, Use use);
  Layout add_optional(int slot, const Parameter& parameter, Use use) {
    return call_[parameter] == Py_None ? Layout{} : add(slot, parameter, use);
  }

  int device() const { return device_; }
  Stream stream() const { return stream_; }
  void* const* data() const { return data_; }

 private:
  static constexpr int kMaxSlots = 20;  // attention's

  // The bytes of a tensor without gaps. Others may interleave, as slices of one packed buffer do.
  struct Extent {
    const char* name;
    uintptr_t begin, end;
    Use use;
  };

  dlpack::Tensor view(int slot, const char* name, PyObject* object);
  void require_same_gpu(const char* name, const dlpack::Tensor& tensor);
  void require_no_overlap(const char* name, const Layout& layout, void* address, Use use);

  const Call& call_;
  PyObject* stream_argument_;
  Stream stream_ = nullptr;
  const char* first_name_ = nullptr;
  int device_ = 0;
  void* data_[kMaxSlots] = {};
  Owned capsules_[kMaxSlots];
  Extent extents_[kMaxSlots];
  int extent_count_ = 0;
};

}  // namespace gv
