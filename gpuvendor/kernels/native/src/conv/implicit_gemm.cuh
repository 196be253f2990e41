// All three convolutions as one tiled matrix product, out[m, n] = sum over k of gathered[m, k] * dense[k, n]:
//
//                    m               k               n         gathered  dense
//   forward          output pixel    tap, channel    filter    x         w
//   data gradient    input pixel     tap, filter     channel   dy        w
//   weight gradient  tap, channel    output pixel    filter    x         dy
//
// The gathered matrix is never built. An element's address and coordinates are a part from m plus a part from
// k, so each index is taken apart once, and a load costs a few additions and comparisons. When there are too
// few tiles to fill a GPU, k is split, and the parts are added in order.
#pragma once

#include "core/platform.cuh"

namespace gv::implicit_gemm {

constexpr int kSpatial = 3;

// Where one value of m or k points.
struct alignas(16) Place {
  int at[kSpatial];   // its part of the coordinates in the gathered tensor
  int phase;          // an element exists only where m's and k's are equal; see Index::divisor
  uint32_t gathered;  // its part of the offset there, modulo 2^32
  uint32_t other;     // the offset in the output for m, and in the dense tensor for k
};

// How m or k is made of three spatial digits and a plain one, which is the batch or a channel.
struct Index {
  // `missing` is the phase of a value past the end.
  GV_INLINE Place place(int value, int missing, const int (&gathered_steps)[kSpatial]) const {
    Place place = {{}, 0, 0, 0};
    if (value >= count) {
      place.phase = missing;
      return place;
    }
    uint32_t plain = value % inner;
    value /= inner;
#pragma unroll
    for (int axis = kSpatial - 1; axis >= 0; --axis) {
      const int digit = value % size[axis], coordinate = digit * scale[axis] + shift[axis];
      value /= size[axis];
      place.at[axis] = sign * (coordinate / divisor[axis]);
      place.phase = place.phase * divisor[axis] + coordinate % divisor[axis];
      place.gathered += static_cast<uint32_t>(place.at[axis]) * gathered_steps[axis];
      place.other += digit * other_steps[axis];
    }
    plain += value;
    place.gathered += plain * plain_gathered_step;
    place.other += plain * plain_other_step;
    return place;
  }

  int count;
  int inner;  // the length of the plain digit if it varies fastest, or else 1
  int size[kSpatial], scale[kSpatial], shift[kSpatial];
  // The data gradient reads dy at (m's coordinate - k's) / stride, where that is whole: where the two leave
  // the same remainder, and then it is the difference of their quotients. Elsewhere these are all 1.
  int divisor[kSpatial], sign;
  int other_steps[kSpatial], plain_gathered_step, plain_other_step;
};

struct Product {
  // Whether the gathered matrix has an element there, and not padding.
  GV_INLINE bool gathers(const Place& row, const Place& column) const {
    bool exists = row.phase == column.phase;
#pragma unroll
    for (int axis = 0; axis < kSpatial; ++axis)
      exists &= static_cast<unsigned>(row.at[axis] + column.at[axis]) < static_cast<unsigned>(extent[axis]);
    return exists;
  }

  const void *gathered, *dense;
  void* out;
  float* parts;  // with a split k: one copy of the output for each part
  Index m, k;
  int n, dense_n_step, out_n_step;
  int extent[kSpatial], gathered_steps[kSpatial];
  int gathered_group_step, dense_group_step, out_group_step;
  int out_row_step;  // channels-last: from one pixel to the next, or from one filter to the next
  int tiles_m, tiles_n, splits, split_length, out_elements;
  bool gathered_along_k, dense_along_k;  // which way neighbouring threads load, so that they read neighbours
};

// The part of the product that a block makes.
struct Block {
  GV_INLINE Block(const Product& p, int tile_m, int tile_n) {
    unsigned rest = blockIdx.x;
    const auto next_digit = [&](unsigned base) {
      const int digit = rest % base;
      rest /= base;
      return digit;
    };
    first_n = next_digit(p.tiles_n) * tile_n;
    first_m = next_digit(p.tiles_m) * tile_m;
    split = next_digit(p.splits);
    group = rest;
    first_k = split * p.split_length;
    length = min(p.split_length, p.k.count - first_k);
  }

  int first_m, first_n, first_k, length, split, group;
};

template <class T>
__global__ void __launch_bounds__(kThreads) add_parts(Product p) {
  const int64_t offset = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  if (offset >= p.out_elements) return;
  float sum = 0;
  for (int split = 0; split < p.splits; ++split) sum += p.parts[int64_t{split} * p.out_elements + offset];
  narrow(sum, static_cast<T*>(p.out)[offset]);
}

}  // namespace gv::implicit_gemm
