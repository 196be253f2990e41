// linear check MxNxK       compares the layer with a loop on the CPU
// linear bench MxNxK...    prints its times as Google Benchmark JSON
#include <cuda_runtime.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <random>
#include <string_view>
#include <vector>

#include "linear.h"

namespace {

constexpr int kWarmUps = 10;
constexpr int kRepeats = 100;

[[noreturn]] void fail(const char* why) {
  std::fprintf(stderr, "%s\n", why);
  std::exit(1);
}

void require(cudaError_t status) {
  if (status != cudaSuccess) fail(cudaGetErrorString(status));
}

// Every byte is 0xff, a NaN in both types, so a value that is never written shows in the result.
template <class T>
T* poisoned(size_t count) {
  T* memory;
  require(cudaMalloc(&memory, count * sizeof(T)));
  require(cudaMemset(memory, 0xff, count * sizeof(T)));
  return memory;
}

// Small integers: their products and sums are exact, so the check needs no tolerance.
struct Operand {
  Operand(size_t count, unsigned seed) : values(count), device(poisoned<__half>(count)) {
    std::minstd_rand random(seed);
    for (float& value : values) value = int(random() % 9) - 4;
    const std::vector<__half> halves(values.begin(), values.end());
    require(cudaMemcpy(device, halves.data(), count * sizeof(__half), cudaMemcpyHostToDevice));
  }

  std::vector<float> values;
  __half* device;
};

struct Layer {
  size_t m, n, k;
  Operand x{m * k, 1}, w{n * k, 2};
  float* y = poisoned<float>(m * n);
  __half* scratch = poisoned<__half>((m + n) * padded(k));

  void run(int times = 1) const {
    while (times--) {
      if (!linear(m, n, k, x.device, w.device, y, scratch)) fail("CUTLASS did not launch the GEMM");
    }
  }
};

Layer layer_of(const char* shape) {
  int m, n, k;
  if (std::sscanf(shape, "%5dx%5dx%5d", &m, &n, &k) != 3 || std::min({m, n, k}) < 1) {
    fail("a shape is written as 128x256x64");
  }
  return {size_t(m), size_t(n), size_t(k)};
}

void check(const Layer& layer) {
  std::vector<float> y(layer.m * layer.n);
  layer.run();
  require(cudaMemcpy(y.data(), layer.y, y.size() * sizeof(float), cudaMemcpyDeviceToHost));
  for (size_t i = 0; i < y.size(); ++i) {
    const float* x = &layer.x.values[i / layer.n * layer.k];
    const float* w = &layer.w.values[i % layer.n * layer.k];
    const float right = std::max(0.0f, std::inner_product(x, x + layer.k, w, 0.0f));
    if (y[i] != right) {
      std::fprintf(stderr, "y[%zu][%zu] is %g, not %g\n", i / layer.n, i % layer.n, y[i], right);
      std::exit(1);
    }
  }
}

float milliseconds(const Layer& layer) {
  cudaEvent_t start, stop;
  float elapsed;
  require(cudaEventCreate(&start));
  require(cudaEventCreate(&stop));
  layer.run(kWarmUps);
  require(cudaEventRecord(start));
  layer.run(kRepeats);
  require(cudaEventRecord(stop));
  require(cudaEventSynchronize(stop));
  require(cudaEventElapsedTime(&elapsed, start, stop));
  return elapsed / kRepeats;
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view mode = argc > 2 ? argv[1] : "";
  if (mode == "check" && argc == 3) {
    check(layer_of(argv[2]));
  } else if (mode == "bench") {
    std::printf(R"({"benchmarks": [)");
    for (int i = 2; i < argc; ++i) {
      std::printf(R"(%s{"name": "linear/%s", "real_time": %g, "time_unit": "ms"})", i > 2 ? ", " : "",
                  argv[i], milliseconds(layer_of(argv[i])));
    }
    std::puts("]}");
  } else {
    fail("usage: linear check MxNxK | linear bench MxNxK...");
  }
}
