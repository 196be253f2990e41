# The build folder is reused from one pin to the next, so nothing about a pin is found with a command that
# caches its answer (find_path, try_compile): every path comes in as a GV_* variable.
cmake_minimum_required(VERSION 3.28)
project(gpuvendor_kernels LANGUAGES CXX)

set(GV_BACKEND cuda CACHE STRING "cuda or rocm")
set(GV_FAMILIES "conv;sdpa;indexing" CACHE STRING "The kernel families to build")
set(GV_PORTABLE OFF CACHE BOOL "Build the portable conv and SDPA kernels instead of cuDNN's")
set(GV_WAVE 32 CACHE STRING "Logical wave width of the portable kernels: 32 or 64")
set(GV_CXX_FLAGS "" CACHE STRING "Extra flags for the host compiler")

if(NOT GV_BACKEND MATCHES "^(cuda|rocm)$")
  message(FATAL_ERROR "GV_BACKEND is '${GV_BACKEND}'; it must be cuda or rocm")
endif()
if(NOT GV_WAVE MATCHES "^(32|64)$")
  message(FATAL_ERROR "GV_WAVE is '${GV_WAVE}'; it must be 32 or 64")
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

include(cmake/pinned.cmake)
include(cmake/${GV_BACKEND}.cmake)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.SABIModule)
python_add_library(_native MODULE WITH_SOABI USE_SABI 3.11)
target_include_directories(_native PRIVATE src)
target_link_libraries(_native PRIVATE gpu_runtime)
# A symbol exported from here could be bound to another copy of the runtime or frontend in the process.
target_link_options(_native PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/cmake/exports.map")
separate_arguments(host_flags NATIVE_COMMAND "${GV_CXX_FLAGS}")
target_compile_options(_native PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${host_flags}>")

set(sources
    src/binding/module.cpp
    src/binding/operands.cpp
    src/binding/testing.cpp
    src/core/layout.cpp
    src/core/plan.cpp
    src/core/runtime.cu
    src/core/timer.cu)
foreach(family IN LISTS GV_FAMILIES)
  if(family STREQUAL "indexing")
    list(APPEND sources src/indexing/problem.cpp src/indexing/gather.cu src/indexing/scatter.cu
         src/indexing/sort.cu)
    gv_use_pinned_sort(src/indexing/sort.cu)
  elseif(NOT family MATCHES "^(conv|sdpa)$")
    message(FATAL_ERROR "GV_FAMILIES names '${family}'; the families are conv, sdpa and indexing")
  elseif(GV_PORTABLE OR GV_BACKEND STREQUAL "rocm")
    list(APPEND sources src/${family}/problem.cpp src/${family}/portable.cu)
    set_property(SOURCE src/${family}/portable.cu APPEND PROPERTY COMPILE_DEFINITIONS GV_WAVE=${GV_WAVE})
  else()
    # First in the list, because they take longest to compile.
    list(PREPEND sources src/${family}/cudnn.cpp)
    list(APPEND sources src/${family}/problem.cpp)
    gv_use_pinned_cudnn(_native src/${family}/cudnn.cpp)
  endif()
  string(TOUPPER ${family} upper)
  set_property(SOURCE src/binding/module.cpp APPEND PROPERTY COMPILE_DEFINITIONS GV_WITH_${upper})
endforeach()
target_sources(_native PRIVATE ${sources})
list(FILTER sources INCLUDE REGEX "\\.cu$")
set_source_files_properties(${sources} PROPERTIES LANGUAGE ${gpu_language})

install(TARGETS _native LIBRARY DESTINATION gpuvendor_kernels)
if(GV_PINS_FILE)
  install(FILES "${GV_PINS_FILE}" DESTINATION gpuvendor_kernels RENAME pins.json)
endif()
