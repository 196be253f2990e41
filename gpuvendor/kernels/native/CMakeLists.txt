# The build folder is reused from one pin to the next, so nothing about a pin is found with a command that
# caches its answer (find_path, try_compile): every path comes in as a GV_* variable.
cmake_minimum_required(VERSION 3.28)
project(gpuvendor_kernels LANGUAGES CXX)

# A family is a folder of src/ with a CMakeLists.txt.
file(GLOB families RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/src CONFIGURE_DEPENDS src/*/CMakeLists.txt)
list(TRANSFORM families REPLACE "/.*" "")

set(GV_BACKEND cuda CACHE STRING "cuda or rocm")
set(GV_FAMILIES "${families}" CACHE STRING "The kernel families to build")
set(GV_PORTABLE OFF CACHE BOOL "Build the portable conv and SDPA kernels instead of cuDNN's")
set(GV_WAVE 32 CACHE STRING "Wave width that the plain conv kernel is laid out for: 32 or 64")
set(GV_EMULATE "" CACHE STRING "An AMD matrix instruction to emulate in place of the GPU's own: mfma or wmma")
set(GV_CXX_FLAGS "" CACHE STRING "Extra flags for the host compiler")

if(NOT GV_BACKEND MATCHES "^(cuda|rocm)$")
  message(FATAL_ERROR "GV_BACKEND is '${GV_BACKEND}'; it must be cuda or rocm")
endif()
if(NOT GV_WAVE MATCHES "^(32|64)$")
  message(FATAL_ERROR "GV_WAVE is '${GV_WAVE}'; it must be 32 or 64")
endif()
string(TOUPPER "${GV_EMULATE}" emulated)
if(NOT emulated MATCHES "^(MFMA|WMMA)?$")
  message(FATAL_ERROR "GV_EMULATE is '${GV_EMULATE}'; it must be mfma or wmma, or be left out")
endif()

if(GV_PORTABLE OR GV_BACKEND STREQUAL "rocm")
  set(portable TRUE)
endif()

foreach(language CXX CUDA HIP)
  set(CMAKE_${language}_STANDARD 17)
  set(CMAKE_${language}_STANDARD_REQUIRED ON)
  set(CMAKE_${language}_VISIBILITY_PRESET hidden)
  set(CMAKE_${language}_FLAGS_RELEASE "-O2 -DNDEBUG")
endforeach()
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_SKIP_RPATH ON)

include(cmake/sources.cmake)
include(cmake/${GV_BACKEND}.cmake)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.SABIModule)
python_add_library(_native MODULE WITH_SOABI USE_SABI 3.11)
target_include_directories(_native PRIVATE src)
target_link_libraries(_native PRIVATE gpu_runtime)
# A symbol exported from here could be bound to another copy of the runtime or frontend in the process.
target_link_options(_native PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/cmake/exports.map")
separate_arguments(host_flags NATIVE_COMMAND "${GV_CXX_FLAGS}")
target_compile_options(_native PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${host_flags}>")

# The families go first, because they take longest to compile.
foreach(family IN LISTS GV_FAMILIES)
  if(NOT family IN_LIST families)
    message(FATAL_ERROR "GV_FAMILIES names '${family}'; the families are ${families}")
  endif()
  add_subdirectory(src/${family})
endforeach()
gv_add_sources(
  src/binding/function.cpp
  src/binding/module.cpp
  src/binding/operands.cpp
  src/binding/testing.cpp
  src/core/layout.cpp
  src/core/plan.cpp
  src/core/runtime.cu
  src/core/timer.cu)

# Also for a family that is left out, whose functions then raise UnsupportedError.
foreach(family IN LISTS families)
  install(FILES src/${family}/${family}.py DESTINATION gpuvendor_kernels)
endforeach()
install(TARGETS _native LIBRARY DESTINATION gpuvendor_kernels)
if(GV_PINS_FILE)
  install(FILES "${GV_PINS_FILE}" DESTINATION gpuvendor_kernels RENAME pins.json)
endif()
