#include "conv/problem.h"

#include "core/errors.h"

namespace gv {

void validate(const ConvProblem& problem) {
  using P = ConvProblem;
  const auto& [x, w, y] = problem.tensors;
  const char *x_name = problem.name(P::kX), *w_name = problem.name(P::kW), *y_name = problem.name(P::kY);

  require_dtype(x_name, x, {Dtype::kFloat32, Dtype::kFloat16, Dtype::kBFloat16});
  require_dtype(w_name, w, {x.dtype});
  require_dtype(y_name, y, {x.dtype});
  require(x.rank == 4 || x.rank == 5, x_name, " has shape ", x.dims(),
          "; expected (N, C, H, W) or (N, C, D, H, W)");
  require(w.rank == x.rank, w_name, " has shape ", w.dims(), "; expected ", x.rank, " dimensions, like ",
          x_name);
  require(x.elements() > 0 && w.elements() > 0, x_name, " and ", w_name, " must not be empty");
  require(problem.groups > 0 && w.shape[0] % problem.groups == 0, "groups is ", problem.groups,
          "; it must divide the ", w.shape[0], " filters of ", w_name);
  require(x.shape[1] == w.shape[1] * problem.groups, x_name, " has ", x.shape[1], " channels; ", w_name,
          " of shape ", w.dims(), " in ", problem.groups, " group(s) needs ", w.shape[1] * problem.groups);

  Dims expected = {x.shape[0], w.shape[0]};
  for (int axis = 0; axis < problem.spatial(); ++axis) {
    require(problem.stride[axis] > 0 && problem.dilation[axis] > 0, "stride and dilation must be positive");
    require(problem.padding[axis] >= 0, "padding must not be negative");
    const int64_t padded = x.shape[axis + 2] + 2 * problem.padding[axis];
    const int64_t window = (w.shape[axis + 2] - 1) * problem.dilation[axis] + 1;
    require(window <= padded, "the filter spans ", window, " along axis ", axis + 2, ", more than the ",
            padded, " of the padded input");
    expected.push_back((padded - window) / problem.stride[axis] + 1);
  }
  require_shape(y_name, y, expected);
  require(problem.channels_last() || (x.contiguous() && w.contiguous() && y.contiguous()),
          "the tensors must be all contiguous or all channels-last; the strides are ", x.steps(), " for ",
          x_name, ", ", w.steps(), " for ", w_name, " and ", y.steps(), " for ", y_name);
  if (!problem.graph) return;
  require(problem.output == P::kY || !(problem.bias || problem.relu), "a gradient takes no bias or relu");
  if (problem.bias) {
    require_dtype("bias", problem.bias, {x.dtype});
    require_shape("bias", problem.bias, {w.shape[0]});
    require_contiguous("bias", problem.bias);
  }
  constexpr int64_t kGraphAlignment = 16;  // what the graph API assumes
  for (const Layout& tensor : {x, w, y, problem.bias})
    require(!tensor || tensor.alignment >= kGraphAlignment, "a tensor does not start on a 16-byte boundary");
}

}  // namespace gv
