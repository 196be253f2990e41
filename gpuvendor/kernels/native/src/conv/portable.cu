// Convolution without a vendor library: says how a problem is the matrix product of implicit_gemm.cuh.
#include <algorithm>

#include "conv/channels_last.cuh"
#include "conv/matrix_gemm.cuh"
#include "conv/plain_gemm.cuh"
#include "conv/problem.h"

namespace gv {
namespace {

using namespace implicit_gemm;
using P = ConvProblem;

constexpr int64_t kMinSplit = 256;  // of k; a shorter part costs more to write and add than it saves
// The kernels count in 32 bits, as far past the end as a table of places reaches.
constexpr int64_t kMaxOffset = INT32_MAX - 2 * kThreads * tile::kPiece;

struct Tiling {
  int m, n, k;
  int blocks;  // that fill a large GPU; not asked of the device, so that the bits match across GPUs
};

constexpr Tiling kPlain = {plain::kTileM, plain::kTileN, plain::kSlab, 512};
// The largest tile of which two stages fit in shared memory, and its sums in 64 registers a thread.
constexpr Tiling kMatrix = {128, 128, 32, 256};

// The spatial axes of a 2D problem become the last two of three.
void widen_to_3d(const int64_t* values, int axes, int filler, int (&out)[kSpatial]) {
  std::fill(out, out + kSpatial, filler);
  std::copy(values, values + axes, out + kSpatial - axes);
}

// An index over the spatial axes of `tensor`, and over `plain_length` of its axis `plain`.
Index index_over(const Layout& tensor, int plain, int64_t plain_length, bool plain_fastest) {
  Index index = {};
  widen_to_3d(tensor.shape + 2, tensor.rank - 2, 1, index.size);
  widen_to_3d(tensor.strides + 2, tensor.rank - 2, 0, index.other_steps);
  widen_to_3d(nullptr, 0, 1, index.scale);
  widen_to_3d(nullptr, 0, 1, index.divisor);
  index.count = plain_length * index.size[0] * index.size[1] * index.size[2];
  index.inner = plain_fastest ? plain_length : 1;
  index.sign = 1;
  index.plain_other_step = tensor.strides[plain];
  return index;
}

void require_32_bits(const P& problem) {
  bool fits = true;
  for (const Layout& tensor : problem.tensors) fits &= tensor.elements() <= kMaxOffset;
  double phases = 1;
  for (int axis = 0; axis < problem.spatial(); ++axis) {
    fits &= problem.tensors[P::kX].shape[axis + 2] + 2 * problem.padding[axis] <= kMaxOffset;
    phases *= problem.stride[axis];
  }
  if (!fits || phases > kMaxOffset)
    fail(Error::kUnsupported, "the portable convolution takes fewer than 2^31 elements");
}

// Matrix instructions take 16-bit values, which are copied in pieces of neighbouring channels.
bool suits_matrix_instructions(const P& problem) {
  const Layout& w = problem.tensors[P::kW];
  bool suits = w.dtype != Dtype::kFloat32;
  for (const int64_t channels : {w.shape[1], w.shape[0] / problem.groups})
    suits &= channels % tile::kPiece == 0;
  for (const Layout& tensor : problem.tensors)
    suits &= !problem.channels_last() || tensor.alignment >= int64_t{sizeof(Bytes16)};
  return suits;
}

Product product_of(const P& problem, bool channels_last, const Tiling& tiling) {
  const bool data_gradient = problem.output == P::kX;
  const int spatial = problem.spatial();
  const Layout x = problem.tensors[P::kX].packed(channels_last),
               w = problem.tensors[P::kW].packed(channels_last),
               y = problem.tensors[P::kY].packed(channels_last);
  const int64_t channels = w.shape[1], filters = w.shape[0] / problem.groups;
  const int x_group_step = channels * x.strides[1], w_group_step = filters * w.strides[0],
            y_group_step = filters * y.strides[1];

  const Layout& gathered = data_gradient ? y : x;
  Index pixels = index_over(data_gradient ? x : y, 0, x.shape[0], false);
  Index taps =
      data_gradient ? index_over(w, 0, filters, channels_last) : index_over(w, 1, channels, channels_last);
  pixels.plain_gathered_step = gathered.strides[0];
  taps.plain_gathered_step = gathered.strides[1];
  widen_to_3d(problem.dilation, spatial, 1, taps.scale);
  widen_to_3d(problem.padding, spatial, 0, pixels.shift);
  if (data_gradient) {
    widen_to_3d(problem.stride, spatial, 1, pixels.divisor);
    widen_to_3d(problem.stride, spatial, 1, taps.divisor);
    taps.sign = -1;
  } else {
    widen_to_3d(problem.stride, spatial, 1, pixels.scale);
    for (int& shift : pixels.shift) shift = -shift;
  }

  Product p = {};
  widen_to_3d(gathered.shape + 2, spatial, 1, p.extent);
  widen_to_3d(gathered.strides + 2, spatial, 0, p.gathered_steps);
  p.m = problem.output == P::kW ? taps : pixels;
  p.k = problem.output == P::kW ? pixels : taps;
  p.n = data_gradient ? channels : filters;
  p.gathered_group_step = data_gradient ? y_group_step : x_group_step;
  p.gathered_along_k = channels_last != (problem.output == P::kW);
  p.out_elements = problem.tensors[problem.output].elements();
  if (problem.output == P::kW) {
    p.dense_n_step = y.strides[1], p.dense_group_step = y_group_step;
    p.out_n_step = w.strides[0], p.out_group_step = w_group_step;
  } else {
    p.dense_n_step = w.strides[data_gradient ? 1 : 0], p.dense_group_step = w_group_step;
    p.out_n_step = (data_gradient ? x : y).strides[1],
    p.out_group_step = data_gradient ? x_group_step : y_group_step;
  }
  p.dense_along_k = p.dense_n_step != 1;
  p.out_row_step = problem.output == P::kW ? p.m.count : p.n * problem.groups;

  p.tiles_m = ceil_div(p.m.count, tiling.m);
  p.tiles_n = ceil_div(p.n, tiling.n);
  // Rounded down, since a few blocks too many would take a second round by themselves.
  const int64_t wanted_splits =
      std::max<int64_t>(1, tiling.blocks / (problem.groups * p.tiles_m * p.tiles_n));
  p.split_length = ceil_div(std::max(ceil_div(p.k.count, wanted_splits), kMinSplit), tiling.k) * tiling.k;
  p.splits = ceil_div(p.k.count, p.split_length);
  return p;
}

class PortableConv final : public Plan {
 public:
  explicit PortableConv(const P& problem)
      : gathered_(problem.output == P::kX ? P::kY : P::kX),
        dense_(problem.output == P::kW ? P::kY : P::kW),
        out_(problem.output) {
    const bool is_matrix = suits_matrix_instructions(problem);
    const Dtype dtype = problem.tensors[P::kX].dtype;
    product_ = product_of(problem, is_matrix || problem.channels_last(), is_matrix ? kMatrix : kPlain);
    const unsigned grid = grid_of(problem.groups * product_.splits * product_.tiles_m * product_.tiles_n);
    if (is_matrix) {
      with_half_type(dtype, [&](auto element) {
        using T = decltype(element);
        steps_ = {out_ == P::kY   ? matrix_step<T, P::kY>(grid)
                  : out_ == P::kX ? matrix_step<T, P::kX>(grid)
                                  : matrix_step<T, P::kW>(grid)};
      });
    }
    Carver carver;
    with_float_type(dtype, [&](auto element) {
      if (!is_matrix) steps_ = {{plain::multiply<decltype(element)>, grid}};
      if (product_.splits == 1) return;
      steps_.push_back({add_parts<decltype(element)>, grid_of(ceil_div(product_.out_elements, kThreads))});
      carver.take(sizeof(float) * product_.splits * product_.out_elements);
    });
    reorders_ = is_matrix && !problem.channels_last();
    for (int slot = 0; reorders_ && slot < P::kSlots; ++slot) {
      copies_[slot] = ChannelsLastCopy(problem.tensors[slot]);
      copies_at_[slot] = carver.take(problem.tensors[slot].elements() * size_of(dtype));
    }
    info.workspace_bytes = carver.total();
    info.engine = is_matrix ? "implicit-gemm-matrix" : "implicit-gemm-wave" + std::to_string(plain::kWave);
  }

  void launch(void* const* data, void* workspace, Stream stream) override {
    const auto tensor = [&](P::Slot slot) {
      return reorders_ ? part_of<void>(workspace, copies_at_[slot]) : data[slot];
    };
    product_.gathered = tensor(gathered_);
    product_.dense = tensor(dense_);
    product_.out = tensor(out_);
    product_.parts = static_cast<float*>(workspace);
    if (reorders_) {
      for (const P::Slot slot : {gathered_, dense_})
        copies_[slot].launch<true>(data[slot], tensor(slot), stream);
    }
    for (const auto& step : steps_) step.launch(stream, product_);
    if (reorders_) copies_[out_].launch<false>(data[out_], tensor(out_), stream);
  }

 private:
  template <class T, P::Slot kOutput>
  static Step<Product> matrix_step(unsigned grid) {
    return {matrix::multiply<T, kOutput, kMatrix.m, kMatrix.n, kMatrix.k>, grid,
            sizeof(matrix::Tiles<T, kOutput, kMatrix.m, kMatrix.n, kMatrix.k>)};
  }

  Product product_;
  P::Slot gathered_, dense_, out_;
  std::vector<Step<Product>> steps_;
  bool reorders_;
  ChannelsLastCopy copies_[P::kSlots];
  size_t copies_at_[P::kSlots];
};

}  // namespace

std::unique_ptr<Plan> make_plan(const ConvProblem& problem) {
  if (problem.graph) fail(Error::kUnsupported, "the portable convolution has no graph API");
  require_32_bits(problem);
  return std::make_unique<PortableConv>(problem);
}

}  // namespace gv
