// Runs a kernel's threads as coroutines, in the order least kind to a missing barrier: each warp goes as far
// as it can before the next one starts, forwards in even blocks and backwards in odd ones. Shared memory
// starts as NaN, and so does the place of an asynchronous copy until its thread waits for it.
#include <ucontext.h>

#include <cstdio>
#include <vector>

#include "cuda_runtime.h"

namespace gv::tile {
thread_local uint4 dynamic_shared[(48 << 10) / sizeof(uint4)];
}

namespace cpu_gpu {
namespace {

constexpr int kMaxThreads = 256, kPoison = 0xff;
enum class State { kReady, kAtWarp, kAtBlock, kDone };

struct Thread {
  void* resume[5];  // swapcontext would make a system call at each switch
  State state;
  void (*instruction)(void* const*);
  std::vector<std::pair<void*, const void*>> copies;
  alignas(16) char stack[64 << 10];
};

Thread threads[kMaxThreads];
void* brought[kMaxThreads];
void* scheduler[5];
const std::function<void()>* running;
size_t shared_size;
bool votes, result;

[[gnu::noinline]] void jump(void** to) { __builtin_longjmp(to, 1); }

[[gnu::noinline]] void hand_over(void** from, void** to) {
  if (!__builtin_setjmp(from)) jump(to);
}

void pause(State state) {
  threads[threadIdx.x].state = state;
  hand_over(threads[threadIdx.x].resume, scheduler);
}

void serve() {
  for (;;) {
    pause(State::kDone);
    (*running)();
    require(threads[threadIdx.x].copies.empty(), "a thread ends with a copy under way");
  }
}

[[gnu::noinline]] bool start(Thread& thread) {
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack = {thread.stack, 0, sizeof thread.stack};
  makecontext(&context, serve, 0);
  return __builtin_setjmp(scheduler) || setcontext(&context) == 0;
}

// Until each of its lanes is done or at the block's barrier.
void run_warp(unsigned first) {
  for (;;) {
    int met = 0;
    for (threadIdx.x = first; threadIdx.x < first + kLanes; ++threadIdx.x) {
      Thread& thread = threads[threadIdx.x];
      if (thread.state != State::kDone) hand_over(scheduler, thread.resume);
      met += thread.state == State::kAtWarp;
      require(thread.state != State::kAtWarp || thread.instruction == threads[first].instruction,
              "the lanes of a warp are at different instructions");
    }
    if (met == 0) return;
    require(met == kLanes, "only some lanes of a warp reach one of its instructions");
    threads[first].instruction(brought + first);
  }
}

}  // namespace

void require(bool condition, const char* what) {
  if (condition) return;
  std::fprintf(stderr, "block %u, thread %u: %s\n", blockIdx.x, threadIdx.x, what);
  std::abort();
}

void require_shared(const void* address) {
  const size_t offset = static_cast<const char*>(address) - reinterpret_cast<char*>(gv::tile::dynamic_shared);
  require(offset % 16 == 0 && offset < shared_size, "a shared address is misaligned or out of range");
}

void launch(unsigned blocks, unsigned count, size_t shared_bytes, const std::function<void()>& kernel) {
  for (static unsigned started = 0; started < kMaxThreads; ++started) {
    threadIdx.x = started;
    require(start(threads[started]), "no coroutine could be started");
  }
  require(blocks > 0 && count == kMaxThreads && shared_bytes <= sizeof gv::tile::dynamic_shared,
          "a bad launch");
  running = &kernel, shared_size = shared_bytes, gridDim.x = blocks;
  for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) {
    std::memset(gv::tile::dynamic_shared, kPoison, shared_bytes);
    for (Thread& thread : threads) thread.state = State::kReady;
    while (std::any_of(threads, threads + count, [](Thread& each) { return each.state != State::kDone; })) {
      result = votes, votes = false;
      for (unsigned first = 0; first < count; first += kLanes)
        run_warp(blockIdx.x % 2 ? count - kLanes - first : first);
    }
  }
}

bool meet_block(bool vote) {
  votes |= vote;
  pause(State::kAtBlock);
  return result;
}

void meet_warp(void* own, void (*instruction)(void* const*)) {
  brought[threadIdx.x] = own;
  threads[threadIdx.x].instruction = instruction;
  pause(State::kAtWarp);
}

void start_copy(void* to, const void* from) {
  require_shared(to);
  require(reinterpret_cast<uintptr_t>(from) % 16 == 0, "a copy's source is misaligned");
  std::memset(to, kPoison, 16);
  threads[threadIdx.x].copies.emplace_back(to, from);
}

void finish_copies() {
  for (const auto& [to, from] : threads[threadIdx.x].copies)
    from ? std::memcpy(to, from, 16) : std::memset(to, 0, 16);
  threads[threadIdx.x].copies.clear();
}

}  // namespace cpu_gpu
