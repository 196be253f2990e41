// The GPU runtime as host-only files see it: the same for CUDA and HIP, and free of their headers.
#pragma once

#include <cstddef>
#include <string>

namespace gv {

using Stream = void*;

struct DeviceInfo {
  std::string name, arch, driver;
};

bool is_rocm();
DeviceInfo device_info();  // of the current device

// Makes a device current until the end of the scope.
class DeviceScope {
 public:
  explicit DeviceScope(int device);
  ~DeviceScope();
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;

 private:
  int device_, previous_;
};

bool has_less_free_memory(size_t bytes);  // false if the device does not answer, as after a fault
void* allocate(size_t bytes);
void release(void* address);
void* allocate_mapped(size_t bytes);  // zeroed host memory that every device reaches at the same address
void copy(void* to, const void* from, size_t bytes);
void fill(void* address, int byte, size_t bytes, Stream stream);
void synchronize();
bool is_per_thread(Stream stream);  // one handle that means a different stream in each thread

// Bracket the launches to time on the default stream; see timer.cu. stop_timer returns seconds.
void start_timer();
double stop_timer();

}  // namespace gv
