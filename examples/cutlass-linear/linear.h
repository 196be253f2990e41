#pragma once

#include <cuda_fp16.h>

// The tensor cores read rows in pieces of eight halves.
constexpr int padded(int k) { return (k + 7) / 8 * 8; }

// y = max(0, x w^T), for row-major x (m, k), w (n, k) and y (m, n), with n a multiple of 4.
// `scratch` holds (m + n) * padded(k) halves. Returns whether the kernels were launched.
bool linear(int m, int n, int k, const __half* x, const __half* w, float* y, __half* scratch);
