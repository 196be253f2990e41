// Copies a contiguous tensor of 16-bit values to channels-last order, or back. A thread takes one piece of
// channels at one pixel, and its neighbours take the next pixels.
#pragma once

#include "core/layout.h"
#include "tile/shared.cuh"

namespace gv {

struct Reordering {
  uint16_t* contiguous;
  Pack<uint16_t, tile::kPiece>* channels_last;
  unsigned pixels, pieces_per_pixel, pieces;
};

template <bool kToChannelsLast>
__global__ void __launch_bounds__(kThreads) reorder_channels(Reordering r) {
  const unsigned thread = blockIdx.x * kThreads + threadIdx.x;
  if (thread >= r.pieces) return;
  const unsigned pixel = thread % r.pixels, plane = thread / r.pixels;
  const unsigned image = plane / r.pieces_per_pixel, piece = plane % r.pieces_per_pixel;
  uint16_t* apart = r.contiguous + plane * tile::kPiece * r.pixels + pixel;
  auto& together = r.channels_last[(image * r.pixels + pixel) * r.pieces_per_pixel + piece];
  Pack<uint16_t, tile::kPiece> values;
  if constexpr (!kToChannelsLast) values = together;
#pragma unroll
  for (int i = 0; i < tile::kPiece; ++i) {
    if constexpr (kToChannelsLast) {
      values.at[i] = apart[i * r.pixels];
    } else {
      apart[i * r.pixels] = values.at[i];
    }
  }
  if constexpr (kToChannelsLast) together = values;
}

class ChannelsLastCopy {
 public:
  ChannelsLastCopy() = default;
  explicit ChannelsLastCopy(const Layout& tensor) {
    arguments_.pixels = tensor.elements() / (tensor.shape[0] * tensor.shape[1]);
    arguments_.pieces_per_pixel = tensor.shape[1] / tile::kPiece;
    arguments_.pieces = tensor.elements() / tile::kPiece;
  }

  template <bool kToChannelsLast>
  void launch(void* contiguous, void* channels_last, Stream stream) {
    arguments_.contiguous = static_cast<uint16_t*>(contiguous);
    arguments_.channels_last = static_cast<Pack<uint16_t, tile::kPiece>*>(channels_last);
    launch_kernel(reorder_channels<kToChannelsLast>, ceil_div(arguments_.pieces, kThreads), stream,
                  arguments_);
  }

 private:
  Reordering arguments_ = {};
};

}  // namespace gv
