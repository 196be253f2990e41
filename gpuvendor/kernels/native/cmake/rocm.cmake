set(gpu_language HIP)
if(GV_ROCM_ROOT)
  set(CMAKE_HIP_COMPILER_ROCM_ROOT "${GV_ROCM_ROOT}")
endif()
enable_language(HIP)

# The HIP language brings its own runtime, and no host-only file includes a HIP header.
add_library(gpu_runtime INTERFACE)

# rocPRIM's git tree has only a template of its version header, and the number is in its top CMakeLists.txt.
# Without this the compiler would take the header of the ROCm that is installed.
set(version_template "${GV_ROCPRIM_INCLUDES}/rocprim/rocprim_version.hpp.in")
if(GV_ROCPRIM_INCLUDES AND EXISTS "${version_template}")
  get_filename_component(top "${GV_ROCPRIM_INCLUDES}/../../CMakeLists.txt" ABSOLUTE)
  file(READ "${top}" text)
  if(NOT text MATCHES "(VERSION_STRING|rocm_setup_version\\(VERSION) +\"?([0-9]+)\\.([0-9]+)\\.([0-9]+)")
    message(FATAL_ERROR "${top} does not state rocPRIM's version")
  endif()
  set(rocprim_VERSION_MAJOR ${CMAKE_MATCH_2})
  set(rocprim_VERSION_MINOR ${CMAKE_MATCH_3})
  set(rocprim_VERSION_PATCH ${CMAKE_MATCH_4})
  configure_file("${version_template}" rocprim/rocprim_version.hpp @ONLY)
  list(APPEND GV_ROCPRIM_INCLUDES "${CMAKE_CURRENT_BINARY_DIR}/rocprim")
endif()

function(gv_use_pinned_primitives source)
  if(GV_ROCPRIM_INCLUDES)
    gv_use_pinned_headers(${source} GV_ROCPRIM_INCLUDES rocprim/device/device_radix_sort.hpp)
  endif()
endfunction()
