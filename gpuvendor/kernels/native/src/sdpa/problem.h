// Scaled dot-product attention, out = softmax(scale * q k^T + bias) v, or its gradients.
#pragma once

#include <cstring>
#include <memory>

#include "core/layout.h"
#include "core/plan.h"

namespace gv {

struct SdpaProblem {
  // The public functions have the slots before kPageTable.
  enum Slot {
    kQ,
    kK,
    kV,
    kOut,
    kLse,
    kBias,
    kQLengths,
    kKvLengths,
    kDout,
    kDq,
    kDk,
    kDv,
    kPageTable,
    kQOffsets,
    kKOffsets,
    kVOffsets,
    kOutOffsets,
    kLseOffsets,
    kScales,
    kAmax,
    kSlots
  };
  static constexpr const char* kNames[kSlots] = {
      "q",          "k",         "v",           "out",         "lse",    "bias",       "q_lengths",
      "kv_lengths", "dout",      "dq",          "dk",          "dv",     "page_table", "q_offsets",
      "k_offsets",  "v_offsets", "out_offsets", "lse_offsets", "scales", "amax"};

  int64_t device = 0;
  Layout tensors[kSlots];        // (batch, heads, length, head size), where sdpa.py says nothing else
  int64_t scale_bits = 0;        // of a double; an integer, so that equal problems have equal bytes
  int64_t causal = false;        // query i sees keys 0 to i
  int64_t bottom_right = false;  // causal, but the last query sees the last key
  int64_t window = 0;            // the number of keys that a query sees up to the diagonal; 0 for all
  int64_t deterministic = false;

  // The slot of a ragged tensor's offsets, or kSlots for one that is never ragged.
  static Slot offsets_of(Slot slot) {
    if (slot == kDout) return kOutOffsets;
    const int own = slot >= kDq && slot <= kDv ? slot - kDq : slot;
    return own <= kLse ? static_cast<Slot>(kQOffsets + own) : kSlots;
  }
  // The name of something asked for that the public functions do not offer, or null.
  const char* extra_feature() const;
  int64_t keys() const {
    return tensors[kK].shape[2] * (tensors[kPageTable] ? tensors[kPageTable].shape[2] : 1);
  }
  bool fp8() const { return tensors[kQ].dtype == Dtype::kFloat8; }
  bool backward() const { return static_cast<bool>(tensors[kDout]); }
  void set_scale(double scale) { std::memcpy(&scale_bits, &scale, sizeof scale); }
  double scale() const {
    double scale;
    std::memcpy(&scale, &scale_bits, sizeof scale);
    return scale;
  }
};

void validate(const SdpaProblem& problem);
std::unique_ptr<Plan> make_plan(const SdpaProblem& problem);

}  // namespace gv
