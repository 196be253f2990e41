// Everything about a tensor but its address: what a plan may depend on.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <vector>

namespace gv {

enum class Dtype : int64_t { kAbsent, kFloat32, kFloat16, kBFloat16, kInt32, kInt64, kFloat8 };  // e4m3

constexpr int kMaxRank = 5;            // a 3D convolution's
constexpr int64_t kMaxAlignment = 32;  // no engine asks for more, so more must not split the plan cache

constexpr int64_t size_of(Dtype dtype) {
  constexpr int64_t kSizes[] = {0, 4, 2, 2, 4, 8, 1};
  return kSizes[static_cast<int>(dtype)];
}

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

using Dims = std::vector<int64_t>;

// All fields are 8 bytes wide, so that there is no padding and the plan cache can compare bytes.
struct Layout {
  Dtype dtype = Dtype::kAbsent;
  int64_t rank = 0;
  int64_t alignment = 0;  // of the address, in bytes
  int64_t shape[kMaxRank] = {};
  int64_t strides[kMaxRank] = {};  // in elements

  explicit operator bool() const { return dtype != Dtype::kAbsent; }
  Dims dims() const { return {shape, shape + rank}; }
  Dims steps() const { return {strides, strides + rank}; }
  int64_t elements() const;
  bool contiguous() const;
  bool channels_last() const;
  bool may_overlap_itself() const;
  // The same tensor with the strides of a dense one, which differ only along axes of length 1.
  Layout packed(bool channels_last) const;
};

std::ostream& operator<<(std::ostream& out, Dtype dtype);
std::ostream& operator<<(std::ostream& out, const Dims& dims);

void require_dtype(const char* name, const Layout& layout, std::initializer_list<Dtype> allowed);
void require_shape(const char* name, const Layout& layout, const Dims& shape);
void require_contiguous(const char* name, const Layout& layout);

}  // namespace gv
