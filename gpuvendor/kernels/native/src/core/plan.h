// A problem is everything about a call but its addresses and stream. Its plan fixes the engine, the launch
// geometry and the workspace size, so that a launch is a lookup and the kernels' own launches.
//
// Nothing here locks: the binding holds Python's global lock for the whole of a call.
#pragma once

#include <cstdint>
#include <string>

#include "core/runtime.h"

namespace gv {

struct PlanInfo {
  std::string engine;
  size_t workspace_bytes = 0;
  double seconds = 0;  // to make the plan
  bool from_fallback = false;
};

class Plan {
 public:
  virtual ~Plan() = default;
  // `data` holds the tensors' addresses, in the order of the problem's slots.
  virtual void launch(void* const* data, void* workspace, Stream stream) = 0;

  PlanInfo info;
};

// Switches for the suite, the tests and the benchmark.
struct Knobs {
  bool poison_workspace = false;  // fill it with NaN before each launch, so that no case sees another's
  bool replan = false;            // make a new plan for every launch
  bool support_only = false;      // stop once the library says that it has an engine: no compiling, no launch
  bool eager_fallback = false;    // conv: generate the fallback list before it is needed
  bool reject_heuristic = false;  // conv: treat each of the heuristic's plans as failed
};

struct Counters {
  int64_t plans = 0;
  int64_t fallback_lists = 0;
  int64_t workspace_allocations = 0;
};

inline Knobs knobs;
inline Counters counters;
inline const PlanInfo* newest_plan = nullptr;  // of the last launch

// Runs a plan on the current device, with the workspace that belongs to the stream.
void launch(Plan& plan, int device, void* const* data, Stream stream);

// Only for a process that has captured no graph, which might point into one.
void release_workspaces();

// Lays out the parts of a workspace.
class Carver {
 public:
  size_t take(size_t bytes) {
    const size_t offset = total_;
    total_ += (bytes + kAlignment - 1) / kAlignment * kAlignment;
    return offset;
  }
  size_t total() const { return total_; }

 private:
  static constexpr size_t kAlignment = 256;  // what the allocator gives, and CUB and rocPRIM expect
  size_t total_ = 0;
};

template <class T>
T* part_of(void* workspace, size_t offset) {
  return reinterpret_cast<T*>(static_cast<char*>(workspace) + offset);
}

}  // namespace gv
