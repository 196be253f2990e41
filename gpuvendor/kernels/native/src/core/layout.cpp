#include "core/layout.h"

#include <algorithm>
#include <ostream>
#include <utility>

#include "core/errors.h"

namespace gv {
namespace {

bool has_packed_strides(const Layout& layout, bool channels_last) {
  const Layout packed = layout.packed(channels_last);
  for (int axis = 0; axis < layout.rank; ++axis) {
    if (layout.shape[axis] != 1 && layout.strides[axis] != packed.strides[axis]) return false;
  }
  return true;
}

}  // namespace

int64_t Layout::elements() const {
  int64_t count = 1;
  for (int axis = 0; axis < rank; ++axis) count *= shape[axis];
  return count;
}

bool Layout::contiguous() const { return elements() == 0 || has_packed_strides(*this, false); }

bool Layout::channels_last() const { return rank > 2 && has_packed_strides(*this, true); }

bool Layout::may_overlap_itself() const {
  std::vector<std::pair<int64_t, int64_t>> axes;
  for (int axis = 0; axis < rank; ++axis) {
    if (shape[axis] > 1) axes.emplace_back(strides[axis], shape[axis]);
  }
  std::sort(axes.begin(), axes.end());
  int64_t span = 1;
  for (const auto& [stride, length] : axes) {
    if (stride < span) return true;
    span += stride * (length - 1);
  }
  return false;
}

Layout Layout::packed(bool channels_last) const {
  Layout result = *this;
  int64_t stride = 1;
  const auto place = [&](int axis) { result.strides[axis] = std::exchange(stride, stride * shape[axis]); };
  if (channels_last) place(1);
  for (int axis = rank - 1; axis >= 0; --axis) {
    if (!channels_last || axis != 1) place(axis);
  }
  return result;
}

std::ostream& operator<<(std::ostream& out, Dtype dtype) {
  constexpr const char* kNames[] = {"None",  "float32", "float16",      "bfloat16",
                                    "int32", "int64",   "float8_e4m3fn"};
  return out << kNames[static_cast<int>(dtype)];
}

std::ostream& operator<<(std::ostream& out, const Dims& dims) {
  out << '(';
  for (size_t axis = 0; axis < dims.size(); ++axis) out << (axis ? ", " : "") << dims[axis];
  return out << (dims.size() == 1 ? ",)" : ")");
}

void require_dtype(const char* name, const Layout& layout, std::initializer_list<Dtype> allowed) {
  if (std::find(allowed.begin(), allowed.end(), layout.dtype) != allowed.end()) return;
  std::ostringstream names;
  for (const Dtype& dtype : allowed) names << (&dtype == allowed.begin() ? "" : " or ") << dtype;
  fail(Error::kType, name, " has dtype ", layout.dtype, "; expected ", names.str());
}

void require_shape(const char* name, const Layout& layout, const Dims& shape) {
  require(layout.dims() == shape, name, " has shape ", layout.dims(), "; expected ", shape);
}

void require_contiguous(const char* name, const Layout& layout) {
  require(layout.contiguous(), name, " must be contiguous; it has shape ", layout.dims(), " and strides ",
          layout.steps());
}

}  // namespace gv
