# `gpuvendor_kernels` with the portable kernels as C++, once for each instruction set: SITE/mma, mfma and wmma.
cmake_minimum_required(VERSION 3.28)
project(cpu_gpu LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)

set(src ${NATIVE}/src)
include_directories(. ${src} ${Python_INCLUDE_DIRS})
add_compile_definitions(__CUDA_ARCH__=800)
# A misaligned access is a fault on a GPU.
add_compile_options(-O1 -march=native -fno-strict-aliasing -fcf-protection=none -Wno-unknown-pragmas
                    -fsanitize=alignment -fsanitize-undefined-trap-on-error)

file(GLOB common ${src}/binding/*.cpp ${src}/core/*.cpp *.cpp)
foreach(family conv sdpa indexing)
  list(APPEND common ${src}/${family}/binding.cpp ${src}/${family}/problem.cpp)
endforeach()
set(indexing ${src}/indexing/gather.cu ${src}/indexing/scatter.cu ${src}/indexing/unsorted.cu)
set(dense ${src}/conv/portable.cu ${src}/sdpa/portable.cu)
set_source_files_properties(${indexing} ${dense} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS "-O2")
add_library(common OBJECT ${common} ${indexing})

file(GLOB python ${NATIVE}/gpuvendor_kernels/*.py ${src}/*/*.py)
foreach(instruction mma mfma wmma)
  add_library(${instruction} MODULE ${dense} $<TARGET_OBJECTS:common>)
  set(package ${SITE}/${instruction}/gpuvendor_kernels)
  set_target_properties(${instruction} PROPERTIES PREFIX "" OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package})
  file(COPY ${python} DESTINATION ${package})
endforeach()
# Global addresses are the same for all three. The coroutines' stacks would confuse it.
target_compile_options(mma PRIVATE -fsanitize=address --param=asan-stack=0)
target_compile_definitions(mma PRIVATE GV_WAVE=32)
target_compile_definitions(mfma PRIVATE GV_WAVE=64 GV_EMULATE_MFMA)
target_compile_definitions(wmma PRIVATE GV_WAVE=32 GV_EMULATE_WMMA)
