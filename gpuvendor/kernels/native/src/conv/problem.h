// A convolution y = conv(x, w) in two or three dimensions, or one of its two gradients.
#pragma once

#include <memory>

#include "core/layout.h"
#include "core/plan.h"

namespace gv {

struct ConvProblem {
  enum Slot : int64_t { kX, kW, kY, kSlots, kBias = kSlots };
  static constexpr int kMaxSpatial = 3;

  int64_t device = 0;
  Slot output = kY;  // the slot that is written: kX for the data gradient, kW for the weight gradient
  Layout tensors[kSlots];
  int64_t stride[kMaxSpatial] = {}, padding[kMaxSpatial] = {}, dilation[kMaxSpatial] = {};
  int64_t groups = 1;
  int64_t deterministic = false;
  int64_t tf32 = false;
  int64_t graph = false;  // through the frontend's graph API, which alone fuses the next two
  Layout bias;
  int64_t relu = false;

  int spatial() const { return tensors[kX].rank - 2; }
  bool channels_last() const {
    return tensors[kX].channels_last() && tensors[kW].channels_last() && tensors[kY].channels_last();
  }
  // As the Python functions call it.
  const char* name(Slot slot) const {
    if (slot == kY) return output == kY ? "y" : "dy";
    return slot == kX ? (output == kX ? "dx" : "x") : (output == kW ? "dw" : "w");
  }
};

void validate(const ConvProblem& problem);
std::unique_ptr<Plan> make_plan(const ConvProblem& problem);

}  // namespace gv
