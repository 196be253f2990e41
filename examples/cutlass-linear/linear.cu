// A linear layer of any width: CuTe pads the rows with zeros, then a CUTLASS GEMM applies weights and ReLU.
#include <cutlass/epilogue/thread/linear_combination_relu.h>
#include <cutlass/gemm/device/gemm.h>

#include <cute/tensor.hpp>

#include "linear.h"

namespace {

using Half = cutlass::half_t;
using Rows = cutlass::layout::RowMajor;
using Gemm = cutlass::gemm::device::Gemm<
    Half, Rows, Half, cutlass::layout::ColumnMajor, float, Rows, float, cutlass::arch::OpClassTensorOp,
    cutlass::arch::Sm80, cutlass::gemm::GemmShape<128, 128, 32>, cutlass::gemm::GemmShape<64, 64, 32>,
    cutlass::gemm::GemmShape<16, 8, 16>, cutlass::epilogue::thread::LinearCombinationRelu<float, 4>>;

constexpr int kPiece = padded(1);
constexpr int kThreads = 128;

// A block takes a row, and a thread a piece of it.
__global__ void pad_rows(const Half* from, int width, Half* to, int padded_width) {
  const auto piece = cute::make_layout(cute::Int<kPiece>{});
  const size_t row = blockIdx.x;
  for (int start = threadIdx.x * kPiece; start < padded_width; start += kThreads * kPiece) {
    auto source = cute::make_tensor(cute::make_gmem_ptr(from + row * width + start), piece);
    auto target = cute::make_tensor(cute::make_gmem_ptr(to + row * padded_width + start), piece);
    auto values = cute::make_tensor<Half>(piece);
    auto is_inside = [&](int i) { return start + i < width; };
    cute::clear(values);
    cute::copy_if(cute::FunctionPredTensor(is_inside), source, values);
    cute::copy(values, target);
  }
}

}  // namespace

bool linear(int m, int n, int k, const __half* x, const __half* w, float* y, __half* scratch) {
  const int width = padded(k);
  Half* a = reinterpret_cast<Half*>(scratch);
  Half* b = a + size_t(m) * width;
  pad_rows<<<m, kThreads>>>(reinterpret_cast<const Half*>(x), k, a, width);
  pad_rows<<<n, kThreads>>>(reinterpret_cast<const Half*>(w), k, b, width);
  const Gemm::Arguments arguments{{m, n, width}, {a, width}, {b, width}, {y, n}, {y, n}, {1.0f, 0.0f}};
  return Gemm::can_implement(arguments) == cutlass::Status::kSuccess &&
         Gemm{}(arguments) == cutlass::Status::kSuccess;
}
