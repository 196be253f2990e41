// The plans of one family, least recently used out first.
//
// The key is the problem's bytes, whole. make_plan sees nothing but the problem, so whatever a plan depends
// on is in its key, and a problem that has a plan needs no second validation.
#pragma once

#include <chrono>
#include <list>
#include <memory>
#include <string_view>
#include <unordered_map>

#include "core/plan.h"

namespace gv {

// Holds the layers of a large model at several batch sizes; a cuDNN plan can take megabytes of host memory.
constexpr size_t kPlanCacheCapacity = 1024;

template <class Problem>
class PlanCache {
 public:
  void run(const Problem& problem, void* const* data, Stream stream) {
    const bool known = move_to_front(problem);
    if (!known) validate(problem);
    const DeviceScope scope(problem.device);
    if (knobs.support_only) return void(make_plan(problem));
    if (!known) {
      insert(problem, timed_plan(problem));
    } else if (knobs.replan) {
      entries_.front().plan = timed_plan(problem);
    }
    launch(*entries_.front().plan, problem.device, data, stream);
  }

 private:
  struct Entry {
    Problem problem;
    std::unique_ptr<Plan> plan;
  };

  static std::string_view bytes_of(const Problem& problem) {
    static_assert(std::has_unique_object_representations_v<Problem>, "padding would make equal keys differ");
    return {reinterpret_cast<const char*>(&problem), sizeof(Problem)};
  }

  bool move_to_front(const Problem& problem) {
    // To compare a key costs less than to hash it, and calls often repeat.
    if (!entries_.empty() && bytes_of(entries_.front().problem) == bytes_of(problem)) return true;
    const auto found = index_.find(bytes_of(problem));
    if (found == index_.end()) return false;
    entries_.splice(entries_.begin(), entries_, found->second);
    return true;
  }

  static std::unique_ptr<Plan> timed_plan(const Problem& problem) {
    const auto start = std::chrono::steady_clock::now();
    std::unique_ptr<Plan> plan = make_plan(problem);
    plan->info.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    ++counters.plans;
    return plan;
  }

  void insert(const Problem& problem, std::unique_ptr<Plan> plan) {
    if (entries_.size() == kPlanCacheCapacity) {
      index_.erase(bytes_of(entries_.back().problem));
      entries_.pop_back();
    }
    entries_.push_front({problem, std::move(plan)});
    index_.emplace(bytes_of(entries_.front().problem), entries_.begin());
  }

  std::list<Entry> entries_;  // newest first
  std::unordered_map<std::string_view, typename std::list<Entry>::iterator> index_;
};

template <class Problem>
void run(const Problem& problem, void* const* data, Stream stream) {
  // Never destroyed: at exit, the libraries that the plans belong to may be gone already.
  static auto& cache = *new PlanCache<Problem>;
  cache.run(problem, data, stream);
}

}  // namespace gv
