#include "binding/operands.h"

#include <unordered_map>

namespace gv {
namespace {

const Parameter kStream = "stream";

// The slow paths are written in Python.
PyObject* interop() {
  static PyObject* module = own(PyImport_ImportModule("gpuvendor_kernels._interop")).release();
  return module;
}

const dlpack::Exchange* find_exchange(PyObject* type) {
  const Owned capsule(PyObject_GetAttrString(type, dlpack::kExchangeAttribute));
  auto* exchange = static_cast<const dlpack::Exchange*>(
      capsule ? PyCapsule_GetPointer(capsule.get(), dlpack::kExchangeCapsule) : nullptr);
  PyErr_Clear();
  while (exchange && exchange->major != 1) exchange = exchange->older;
  return exchange && exchange->view ? exchange : nullptr;
}

const dlpack::Exchange* exchange_of(PyObject* object) {
  static std::unordered_map<PyObject*, const dlpack::Exchange*> by_type;
  auto* type = reinterpret_cast<PyObject*>(Py_TYPE(object));
  const auto found = by_type.find(type);
  if (found != by_type.end()) return found->second;
  Py_INCREF(type);  // so that no other type can take its address
  return by_type[type] = find_exchange(type);
}

Dtype dtype_of(const char* name, const dlpack::Tensor& tensor) {
  const auto is = [&](dlpack::TypeCode code, int bits) {
    return tensor.code == code && tensor.bits == bits && tensor.lanes == 1;
  };
  if (is(dlpack::kFloat, 32)) return Dtype::kFloat32;
  if (is(dlpack::kFloat, 16)) return Dtype::kFloat16;
  if (is(dlpack::kBFloat, 16)) return Dtype::kBFloat16;
  if (is(dlpack::kInt, 32)) return Dtype::kInt32;
  if (is(dlpack::kInt, 64)) return Dtype::kInt64;
  if (is(dlpack::kFloat8E4M3, 8)) return Dtype::kFloat8;
  const char* kind = tensor.code == dlpack::kFloat  ? "float"
                     : tensor.code == dlpack::kInt  ? "int"
                     : tensor.code == dlpack::kUInt ? "uint"
                                                    : "of width ";
  fail(Error::kType, name, " has dtype ", kind, int{tensor.bits},
       "; the kernels take float32, float16 and bfloat16 data and int32 and int64 indices");
}

Layout layout_of(const char* name, const dlpack::Tensor& tensor, void* address) {
  require(tensor.rank <= kMaxRank, name, " has ", tensor.rank, " dimensions; the most is ", kMaxRank);
  Layout layout;
  layout.dtype = dtype_of(name, tensor);
  layout.rank = tensor.rank;
  const uintptr_t bits = reinterpret_cast<uintptr_t>(address) | kMaxAlignment;
  layout.alignment = bits & -bits;
  require(layout.alignment >= size_of(layout.dtype), name, " is not aligned to the size of its elements");
  int64_t packed = 1;
  for (int axis = tensor.rank - 1; axis >= 0; --axis) {
    layout.shape[axis] = tensor.shape[axis];
    // Libraries give an axis of length 1 any stride they like.
    layout.strides[axis] = tensor.strides && tensor.shape[axis] != 1 ? tensor.strides[axis] : packed;
    packed = layout.strides[axis] * layout.shape[axis];
  }
  return layout;
}

}  // namespace

Operands::Operands(const Call& call) : call_(call), stream_argument_(call[kStream]) {}

Layout Operands::add(int slot, const Parameter& parameter, Use use) {
  const char* name = parameter.name;
  const dlpack::Tensor tensor = view(slot, name, call_[parameter]);
  data_[slot] = static_cast<char*>(tensor.data) + tensor.byte_offset;
  const Layout layout = layout_of(name, tensor, data_[slot]);
  require(tensor.data || layout.elements() == 0, name, " has no memory");
  require_no_overlap(name, layout, data_[slot], use);
  return layout;
}

dlpack::Tensor Operands::view(int slot, const char* name, PyObject* object) {
  const bool first = first_name_ == nullptr;
  const bool ask_for_stream = first && stream_argument_ == Py_None;
  if (first && !ask_for_stream) {
    stream_ = to_address(own(PyObject_CallMethod(interop(), "handle_of", "(O)", stream_argument_)).get());
  }

  dlpack::Tensor tensor;
  if (const dlpack::Exchange* exchange = exchange_of(object)) {
    if (exchange->view(object, &tensor) != 0) throw PythonError{};
    require_same_gpu(name, tensor);
    if (ask_for_stream && exchange->current_stream(tensor.device_type, tensor.device, &stream_) != 0)
      throw PythonError{};
    return tensor;
  }
  if (!PyCapsule_CheckExact(object)) {
    if (ask_for_stream)
      stream_ = to_address(own(PyObject_CallMethod(interop(), "current_stream", "(O)", object)).get());
    capsules_[slot] = own(PyObject_CallMethod(interop(), "export", "sOK", name, object,
                                              reinterpret_cast<unsigned long long>(stream_)));
    object = capsules_[slot].get();
  }
  // The capsule is only borrowed, so its own destructor gives the tensor back.
  const void* pointer = PyCapsule_GetPointer(object, dlpack::kTensorCapsule);
  if (!pointer) throw PythonError{};
  tensor = *static_cast<const dlpack::Tensor*>(pointer);
  require_same_gpu(name, tensor);
  return tensor;
}

void Operands::require_same_gpu(const char* name, const dlpack::Tensor& tensor) {
  const auto type = tensor.device_type;
  const bool on_gpu =
      is_rocm() ? type == dlpack::kRocm : type == dlpack::kCuda || type == dlpack::kCudaManaged;
  require(on_gpu, name, " is on ", type == dlpack::kCpu ? "the CPU" : "another kind of device",
          "; expected a ", is_rocm() ? "ROCm" : "CUDA", " tensor");
  if (!first_name_) {
    first_name_ = name;
    device_ = tensor.device;
  }
  require(tensor.device == device_, name, " is on GPU ", tensor.device, " but ", first_name_, " is on GPU ",
          device_);
}

void Operands::require_no_overlap(const char* name, const Layout& layout, void* address, Use use) {
  int64_t span = 1;
  for (int axis = 0; axis < layout.rank; ++axis) span += (layout.shape[axis] - 1) * layout.strides[axis];
  if (span <= 0 || span != layout.elements()) return;
  const auto begin = reinterpret_cast<uintptr_t>(address);
  const Extent extent = {name, begin, begin + span * size_of(layout.dtype), use};
  for (int i = 0; i < extent_count_; ++i) {
    const Extent& other = extents_[i];
    const bool apart = extent.end <= other.begin || other.end <= extent.begin;
    require(apart || (use == kRead && other.use == kRead), name, " and ", other.name,
            " share memory, and one of them is written");
  }
  extents_[extent_count_++] = extent;
}

}  // namespace gv
