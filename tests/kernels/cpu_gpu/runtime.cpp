// In place of the kernels' runtime.cu, timer.cu and sort.cu.
#include "core/runtime.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <numeric>

#include "core/errors.h"
#include "indexing/sort.h"

namespace gv {

bool is_rocm() { return false; }
DeviceInfo device_info() { return {"CPU", "none", "none"}; }
DeviceScope::DeviceScope(int) {}
DeviceScope::~DeviceScope() {}
bool has_less_free_memory(size_t) { return false; }

void* allocate(size_t bytes) {
  void* address = nullptr;
  if (posix_memalign(&address, 256, bytes) != 0) fail(Error::kOutOfMemory, "allocating");
  return address;
}
void release(void* address) { std::free(address); }
void* allocate_mapped(size_t bytes) { return std::calloc(1, bytes); }
void copy(void* to, const void* from, size_t bytes) { std::memcpy(to, from, bytes); }
void fill(void* address, int byte, size_t bytes, Stream) { std::memset(address, byte, bytes); }
void synchronize() {}
bool is_per_thread(Stream) { return false; }
void start_timer() { fail(Error::kUnsupported, "a CPU's times say nothing"); }
double stop_timer() { fail(Error::kUnsupported, "a CPU's times say nothing"); }

size_t sort_scratch_bytes(uint32_t, int) { return 0; }

Pairs sort_pairs(Pairs input, Pairs spare, uint32_t count, int bits, void*, size_t, Stream) {
  const auto key = [&](uint32_t i) { return input.rows[i] & ((uint64_t{1} << bits) - 1); };
  uint32_t* order = spare.positions;
  std::iota(order, order + count, 0);
  std::stable_sort(order, order + count, [&](uint32_t a, uint32_t b) { return key(a) < key(b); });
  for (uint32_t i = 0; i < count; ++i)
    spare.rows[i] = input.rows[order[i]], order[i] = input.positions[order[i]];
  return spare;
}

}  // namespace gv
