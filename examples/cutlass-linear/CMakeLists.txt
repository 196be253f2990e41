cmake_minimum_required(VERSION 3.24)
project(linear LANGUAGES CXX CUDA)

add_executable(linear main.cpp linear.cu)
target_compile_features(linear PRIVATE cxx_std_17 cuda_std_17)
target_compile_options(linear PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr>)
target_include_directories(linear PRIVATE third_party/cutlass/cutlass_library/source/include)

find_package(CUDAToolkit REQUIRED)
target_link_libraries(linear PRIVATE CUDA::cudart_static)

# M, N and K on both sides of a tile's edge, and widths that need padding.
enable_testing()
foreach(shape 1x4x1 128x256x64 129x260x65 127x252x63 33x8x1001)
  add_test(NAME linear/${shape} COMMAND linear check ${shape})
endforeach()
