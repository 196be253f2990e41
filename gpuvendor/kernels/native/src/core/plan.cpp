#include "core/plan.h"

#include <algorithm>
#include <map>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

namespace gv {
namespace {

struct Workspace {
  void* address = nullptr;
  size_t bytes = 0;
};

// Launches on one stream run in order, so they can share one workspace.
std::map<std::tuple<int, Stream, std::thread::id>, Workspace> workspaces;
std::vector<void*> blocks;

void* workspace_for(int device, Stream stream, size_t bytes) {
  const auto thread = is_per_thread(stream) ? std::this_thread::get_id() : std::thread::id();
  Workspace& workspace = workspaces[{device, stream, thread}];
  if (workspace.bytes < bytes) {
    // The outgrown block is kept, since a captured graph may point to it. Doubling bounds that waste.
    const size_t grown = std::max(bytes, 2 * workspace.bytes);
    workspace = {allocate(grown), grown};
    blocks.push_back(workspace.address);
    ++counters.workspace_allocations;
  }
  return workspace.address;
}

}  // namespace

void launch(Plan& plan, int device, void* const* data, Stream stream) {
  newest_plan = &plan.info;
  const size_t bytes = plan.info.workspace_bytes;
  void* workspace = bytes ? workspace_for(device, stream, bytes) : nullptr;
  if (bytes && knobs.poison_workspace) fill(workspace, 0xff, bytes, stream);
  plan.launch(data, workspace, stream);
}

void release_workspaces() {
  workspaces.clear();
  for (void* block : std::exchange(blocks, {})) release(block);
}

}  // namespace gv
