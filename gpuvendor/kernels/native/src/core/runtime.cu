#include "core/runtime.h"

#include "core/platform.cuh"

namespace gv {
namespace {

// Lets a plan be made while its stream is being captured into a graph, which forbids allocation by default.
class AllowDuringCapture {
 public:
  AllowDuringCapture() { (void)GV_GPU(ThreadExchangeStreamCaptureMode)(&mode_); }
  ~AllowDuringCapture() { (void)GV_GPU(ThreadExchangeStreamCaptureMode)(&mode_); }

 private:
  GV_GPU(StreamCaptureMode) mode_ = GV_GPU(StreamCaptureModeRelaxed);
};

}  // namespace

bool is_rocm() {
#ifdef __HIP__
  return true;
#else
  return false;
#endif
}

DeviceInfo device_info() {
  int device = 0, driver = 0;
  check(GV_GPU(GetDevice)(&device), "looking for a GPU");
  check(GV_GPU(DriverGetVersion)(&driver), "asking for the driver's version");
#ifdef __HIP__
  hipDeviceProp_t properties;
  check(hipGetDeviceProperties(&properties, device), "asking for the GPU's properties");
  const std::string target = properties.gcnArchName;  // such as gfx90a:sramecc+:xnack-
  return {properties.name, target.substr(0, target.find(':')),
          "HIP " + std::to_string(driver / 10000000) + "." + std::to_string(driver / 100000 % 100)};
#else
  cudaDeviceProp properties;
  check(cudaGetDeviceProperties(&properties, device), "asking for the GPU's properties");
  return {properties.name, "sm_" + std::to_string(properties.major * 10 + properties.minor),
          "CUDA " + std::to_string(driver / 1000) + "." + std::to_string(driver / 10 % 100)};
#endif
}

DeviceScope::DeviceScope(int device) : device_(device) {
  check(GV_GPU(GetDevice)(&previous_), "looking for a GPU");
  // A new thread has a current device but no context yet, and cuDNN needs one.
  thread_local bool has_context = false;
  if (has_context && previous_ == device) return;
  check(GV_GPU(SetDevice)(device), "selecting the tensors' GPU");
  has_context = true;
}

DeviceScope::~DeviceScope() {
  if (previous_ != device_) (void)GV_GPU(SetDevice)(previous_);
}

bool has_less_free_memory(size_t bytes) {
  const AllowDuringCapture allow;
  size_t available = 0, total = 0;
  return GV_GPU(MemGetInfo)(&available, &total) == GV_GPU(Success) && available < bytes;
}

void* allocate(size_t bytes) {
  const AllowDuringCapture allow;
  void* address = nullptr;
  check(GV_GPU(Malloc)(&address, bytes), ("allocating " + std::to_string(bytes) + " bytes").c_str());
  return address;
}

void release(void* address) { check(GV_GPU(Free)(address), "freeing GPU memory"); }

void* allocate_mapped(size_t bytes) {
  const AllowDuringCapture allow;
  void* address = nullptr;
#ifdef __HIP__
  const auto status =
      hipHostMalloc(&address, bytes, hipHostMallocPortable | hipHostMallocMapped | hipHostMallocCoherent);
#else
  const auto status = cudaHostAlloc(&address, bytes, cudaHostAllocPortable | cudaHostAllocMapped);
#endif
  check(status, "allocating mapped memory");
  return std::memset(address, 0, bytes);
}

void copy(void* to, const void* from, size_t bytes) {
  check(GV_GPU(Memcpy)(to, from, bytes, GV_GPU(MemcpyDefault)), "copying");
}

void fill(void* address, int byte, size_t bytes, Stream stream) {
  check(GV_GPU(MemsetAsync)(address, byte, bytes, static_cast<NativeStream>(stream)), "filling GPU memory");
}

void synchronize() { check(GV_GPU(DeviceSynchronize)(), "waiting for the GPU"); }

bool is_per_thread(Stream stream) { return stream == GV_GPU(StreamPerThread); }

}  // namespace gv
