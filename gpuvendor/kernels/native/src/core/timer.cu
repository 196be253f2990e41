// Times launches on the default stream with device events, from a cold L2 and without the host's gaps.
//
// start_timer queues a read of a buffer larger than L2, a kernel that waits for the host, and the first
// event. stop_timer queues the second event and only then lets the waiting kernel go, so the GPU finds
// everything between the events already queued. The flush reads, because dirty lines would be written back on
// the clock.
#include <algorithm>

#include "core/platform.cuh"

namespace gv {
namespace {

constexpr int kFlushFactor = 3;               // replacement is not LRU, so one L2's worth leaves survivors
constexpr size_t kMinFlushBytes = 128 << 20;  // covers a last-level cache that is not reported as L2
// Tens of milliseconds: a launch that itself waits for the GPU must not hang.
constexpr int kMaxPolls = 20000;

struct Flush {
  uint4* words;
};

__global__ void flush_cache(Flush flush) {
  uint4* word = flush.words + size_t{blockIdx.x} * kThreads + threadIdx.x;
  if (word->x != 0) word->y = 0;  // never true, but the compiler must load to know
}

struct Gate {
  volatile int* open;
};

__global__ void wait_for_host(Gate gate) {
  if (threadIdx.x != 0) return;
  for (int poll = 0; poll < kMaxPolls && !*gate.open; ++poll) {
  }
}

struct Timer {
  Timer() {
    int device = 0, cache_bytes = 0;
    check(GV_GPU(GetDevice)(&device), "looking for a GPU");
#ifdef __HIP__
    constexpr auto kCacheSize = hipDeviceAttributeL2CacheSize;
#else
    constexpr auto kCacheSize = cudaDevAttrL2CacheSize;
#endif
    check(GV_GPU(DeviceGetAttribute)(&cache_bytes, kCacheSize, device), "asking for the size of L2");
    const size_t bytes = std::max(size_t{kFlushFactor} * cache_bytes, kMinFlushBytes);
    flush_grid = grid_of(bytes / (kThreads * sizeof(uint4)));
    flush.words = static_cast<uint4*>(allocate(bytes));
    fill(flush.words, 0, bytes, nullptr);
    gate.open = static_cast<int*>(allocate_mapped(sizeof(int)));
    check(GV_GPU(EventCreate)(&start), "creating an event");
    check(GV_GPU(EventCreate)(&stop), "creating an event");
  }

  Flush flush;
  unsigned flush_grid;
  Gate gate;
  GV_GPU(Event_t) start, stop;
};

Timer& the_timer() {
  static Timer timer;
  return timer;
}

}  // namespace

void start_timer() {
  Timer& timer = the_timer();
  *timer.gate.open = 0;
  launch_kernel(flush_cache, timer.flush_grid, nullptr, timer.flush);
  launch_kernel(wait_for_host, 1, nullptr, timer.gate);
  check(GV_GPU(EventRecord)(timer.start, nullptr), "recording an event");
}

double stop_timer() {
  Timer& timer = the_timer();
  const auto recorded = GV_GPU(EventRecord)(timer.stop, nullptr);
  *timer.gate.open = 1;
  check(recorded, "recording an event");
  check(GV_GPU(EventSynchronize)(timer.stop), "waiting for the GPU");
  float milliseconds = 0;
  check(GV_GPU(EventElapsedTime)(&milliseconds, timer.start, timer.stop), "reading the events");
  return milliseconds * 1e-3;
}

}  // namespace gv
