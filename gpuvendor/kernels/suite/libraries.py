"""The files that fill each of CMake's variables. A header stands for the folder that it is included from."""

CUDNN = {
    "GV_CUDNN_FRONTEND_INCLUDE": [r"cudnn_frontend\.h"],
    "GV_CUDNN_INCLUDE": [r"cudnn\.h"],
    "GV_CUDNN_LIBRARY": [r"libcudnn\.so\.\d+"],
    "GV_NVRTC_INCLUDE": [r"nvrtc\.h"],
    "GV_NVRTC_LIBRARY": [r"libnvrtc\.so\.\d+"],
}
CCCL = {"GV_CCCL_INCLUDES": [r"cub/version\.cuh", r"thrust/version\.h", "cuda/std/version"]}
ROCPRIM = {"GV_ROCPRIM_INCLUDES": [r"rocprim/rocprim\.hpp"]}
