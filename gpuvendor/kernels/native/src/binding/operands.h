// Reads the tensors of one call, without a copy, and settles its device and stream.
#pragma once

#include "binding/dlpack.h"
#include "binding/python.h"
#include "core/layout.h"
#include "core/runtime.h"

namespace gv {

class Operands {
 public:
  enum Use { kRead, kWrite };

  // With `stream` None, the call runs on the current stream of the first tensor's library.
  explicit Operands(PyObject* stream) : stream_argument_(stream) {}

  Layout add(int slot, const char* name, PyObject* object, Use use);
  Layout add_optional(int slot, const char* name, PyObject* object, Use use) {
    return object == Py_None ? Layout{} : add(slot, name, object, use);
  }

  int device() const { return device_; }
  Stream stream() const { return stream_; }
  void* const* data() const { return data_; }

 private:
  static constexpr int kMaxSlots = 12;  // attention's backward pass

  // The bytes of a tensor without gaps. Others may interleave, as slices of one packed buffer do.
  struct Extent {
    const char* name;
    uintptr_t begin, end;
    Use use;
  };

  dlpack::Tensor view(int slot, const char* name, PyObject* object);
  void require_same_gpu(const char* name, const dlpack::Tensor& tensor);
  void require_no_overlap(const char* name, const Layout& layout, void* address, Use use);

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
