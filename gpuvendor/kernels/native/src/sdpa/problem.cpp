#include "sdpa/problem.h"

#include <cmath>

#include "core/errors.h"

namespace gv {
namespace {

using P = SdpaProblem;

constexpr int64_t kRowAlignment = 16;  // bytes; every implementation loads rows in pieces of this size

void require_rows(const char* name, const Layout& layout) {
  const int64_t step = kRowAlignment / size_of(layout.dtype);
  require(layout.shape[3] % step == 0, name, " has head size ", layout.shape[3], "; expected a multiple of ",
          step);
  require(layout.alignment >= kRowAlignment, name, " must start on a ", kRowAlignment, "-byte boundary");
  bool fits = layout.strides[3] == 1;
  for (int axis = 0; axis < 3; ++axis) fits &= layout.strides[axis] > 0 && layout.strides[axis] % step == 0;
  require(fits, name, " has strides ", layout.steps(),
          "; the last must be 1 and the others positive multiples of ", step);
}

void validate_extras(const P& problem) {
  const Layout* tensors = problem.tensors;
  const int64_t batch = tensors[P::kQ].shape[0];
  require(problem.window >= 0 && problem.window <= INT32_MAX, "window is out of range");
  for (int slot = P::kPageTable; slot <= P::kLseOffsets; ++slot) {
    if (!tensors[slot]) continue;
    const char* name = P::kNames[slot];
    require(static_cast<bool>(tensors[P::kQLengths]), name, " needs q_lengths and kv_lengths");
    require_dtype(name, tensors[slot], {Dtype::kInt32, Dtype::kInt64});
    require_shape(name, tensors[slot],
                  slot == P::kPageTable ? Dims{batch, 1, tensors[slot].shape[2], 1} : Dims{batch + 1});
    require_contiguous(name, tensors[slot]);
  }
  require(!tensors[P::kPageTable] || !problem.backward(), "the backward pass takes no page_table");
  if (!problem.fp8()) return;
  const int64_t passes = problem.backward() ? 2 : 1;
  for (const auto& [slot, count] : {std::pair{P::kScales, 6}, {P::kAmax, 2}}) {
    require_dtype(P::kNames[slot], tensors[slot], {Dtype::kFloat32});
    require_shape(P::kNames[slot], tensors[slot], {count * passes});
  }
}

}  // namespace

const char* SdpaProblem::extra_feature() const {
  if (fp8()) return "fp8";
  if (window) return "a sliding window";
  if (bottom_right) return "a bottom-right mask";
  for (int slot = kPageTable; slot < kSlots; ++slot) {
    if (tensors[slot]) return kNames[slot];
  }
  return nullptr;
}

void validate(const SdpaProblem& problem) {
  const Layout* tensors = problem.tensors;
  const Layout &q = tensors[P::kQ], &k = tensors[P::kK], &v = tensors[P::kV];
  tensors[P::kScales] ? require_dtype("q", q, {Dtype::kFloat8})
                      : require_dtype("q", q, {Dtype::kFloat16, Dtype::kBFloat16});
  for (const auto slot : {P::kQ, P::kK, P::kV}) {
    require(tensors[slot].rank == 4 && tensors[slot].elements() > 0, P::kNames[slot], " has shape ",
            tensors[slot].dims(), "; expected (batch, heads, length, head size), none of them 0");
  }
  const int64_t batch = q.shape[0], heads = q.shape[1], queries = q.shape[2], keys = problem.keys();
  require(heads % k.shape[1] == 0, "the ", k.shape[1], " heads of k must divide the ", heads, " heads of q");

  const int64_t blocks = tensors[P::kPageTable] ? k.shape[0] : batch;
  const Dims k_shape = {blocks, k.shape[1], k.shape[2], q.shape[3]},
             v_shape = {blocks, k.shape[1], k.shape[2], v.shape[3]};
  const Dims out_shape = {batch, heads, queries, v.shape[3]};
  const std::pair<P::Slot, Dims> shapes[] = {{P::kQ, q.dims()},    {P::kK, k_shape},      {P::kV, v_shape},
                                             {P::kOut, out_shape}, {P::kDout, out_shape}, {P::kDq, q.dims()},
                                             {P::kDk, k_shape},    {P::kDv, v_shape}};
  for (const auto& [slot, shape] : shapes) {
    if (!tensors[slot]) continue;
    const char* name = P::kNames[slot];
    require_dtype(name, tensors[slot], {q.dtype});
    require_shape(name, tensors[slot], shape);
    require_rows(name, tensors[slot]);
    require(slot <= P::kV || !tensors[slot].may_overlap_itself(), name, " has strides ",
            tensors[slot].steps(), ", with which its elements overlap");
  }

  if (const Layout& lse = tensors[P::kLse]) {
    require_dtype("lse", lse, {Dtype::kFloat32});
    require_shape("lse", lse, {batch, heads, queries});
    require(!lse.may_overlap_itself(), "lse has strides ", lse.steps(), ", with which its elements overlap");
  }
  if (const Layout& bias = tensors[P::kBias]) {
    require_dtype("bias", bias, {q.dtype});
    require_shape("bias", bias,
                  {bias.shape[0] == 1 ? 1 : batch, bias.shape[1] == 1 ? 1 : heads, queries, keys});
    require_contiguous("bias", bias);
    require(bias.alignment >= kRowAlignment, "bias must start on a ", kRowAlignment, "-byte boundary");
  }
  require(!tensors[P::kQLengths] == !tensors[P::kKvLengths],
          "q_lengths and kv_lengths must be given together");
  for (const auto slot : {P::kQLengths, P::kKvLengths}) {
    if (!tensors[slot]) continue;
    require_dtype(P::kNames[slot], tensors[slot], {Dtype::kInt32});
    require_shape(P::kNames[slot], tensors[slot], {batch});
    require_contiguous(P::kNames[slot], tensors[slot]);
  }
  require(std::isfinite(problem.scale()), "scale must be finite");
  validate_extras(problem);
}

}  // namespace gv
