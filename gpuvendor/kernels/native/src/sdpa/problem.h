// Scaled dot-product attention, out = softmax(scale * q k^T + bias) v, or its gradients.
#pragma once

#include <cstring>
#include <memory>

#include "core/layout.h"
#include "core/plan.h"

namespace gv {

struct SdpaProblem {
  enum Slot { kQ, kK, kV, kOut, kLse, kBias, kQLengths, kKvLengths, kDout, kDq, kDk, kDv, kSlots };
  static constexpr const char* kNames[kSlots] = {"q",         "k",          "v",    "out", "lse", "bias",
                                                 "q_lengths", "kv_lengths", "dout", "dq",  "dk",  "dv"};

  int64_t device = 0;
  Layout tensors[kSlots];  // (batch, heads, length, head size), but for lse, bias and the lengths
  int64_t scale_bits = 0;  // of a double; an integer, so that equal problems have equal bytes
  int64_t causal = false;  // query i sees keys 0 to i
  int64_t deterministic = false;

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
