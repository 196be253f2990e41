// The part of the DLPack 1.x binary interface that the binding reads.
#pragma once

#include <cstdint>

namespace gv::dlpack {

enum DeviceType : int32_t { kCpu = 1, kCuda = 2, kRocm = 10, kCudaManaged = 13 };
enum TypeCode : uint8_t { kInt = 0, kUInt = 1, kFloat = 2, kBFloat = 4, kFloat8E4M3 = 10 };

struct Tensor {
  void* data;
  DeviceType device_type;
  int32_t device;
  int32_t rank;
  TypeCode code;
  uint8_t bits;
  uint16_t lanes;
  const int64_t* shape;
  const int64_t* strides;  // null for a contiguous tensor
  uint64_t byte_offset;
};

// A capsule of this name points to a structure that starts with a Tensor.
constexpr char kTensorCapsule[] = "dltensor";

// A table of functions that a tensor type may offer, to be read without a call into Python.
struct Exchange {
  uint32_t major, minor;
  const Exchange* older;
  void* owning_functions[3];
  int (*view)(void* object, Tensor* out);  // may be null
  int (*current_stream)(DeviceType type, int32_t device, void** out);
};

constexpr char kExchangeAttribute[] = "__dlpack_c_exchange_api__";
constexpr char kExchangeCapsule[] = "dlpack_exchange_api";

}  // namespace gv::dlpack
