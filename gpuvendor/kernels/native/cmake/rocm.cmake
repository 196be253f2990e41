set(gpu_language HIP)
if(GV_ROCM_ROOT)
  set(CMAKE_HIP_COMPILER_ROCM_ROOT "${GV_ROCM_ROOT}")
endif()
enable_language(HIP)

# The HIP language brings its own runtime, and no host-only file includes a HIP header.
add_library(gpu_runtime INTERFACE)

function(gv_use_pinned_primitives source)
  if(GV_ROCPRIM_INCLUDES)
    gv_use_pinned_headers(${source} GV_ROCPRIM_INCLUDES rocprim/device/device_radix_sort.hpp)
  endif()
endfunction()
