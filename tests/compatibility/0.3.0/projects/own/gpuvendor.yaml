format: 1
targets:
  kernels:
    uses: [cudnn-frontend, cudnn, nvrtc, cccl]
    suite: [conv, sdpa, indexing, primitives]
    cells: [cuda-gcc, cuda-clang]
  portable:                  # the same cases, on kernels that need no cuDNN
    uses: [cccl]
    suite: [conv, sdpa, indexing, primitives]
    cells: [portable-mma, emulated-mfma, emulated-wmma]
  amd:                       # those kernels, on rocPRIM
    uses: [rocprim]
    suite: [conv, sdpa, indexing, primitives]
    cells: [rocm]
  conv-v0:                   # the frontend before its graph API
    uses: [cudnn-frontend-v0, cudnn-v8]
    suite: [conv]
    cells: [cudnn-8]
matrix:
  cuda-gcc:
    backend: cuda
    cxx: g++
    flags: [-Werror=return-type]
  cuda-clang:
    backend: cuda
    cxx: clang++
    flags: [-Werror=return-type]
    pins: {cudnn: 9.13.1.26}
    optional: true
  cudnn-8:                   # needs the conda extra; only the headers and the main library are pinned
    backend: cuda
    flags: [-Werror=return-type]
    require: build
    optional: true
  rocm:
    backend: rocm
    arch: [gfx90a, gfx942, gfx1100]
    flags: [-Werror=return-type]
  portable-mma: {backend: cuda, options: {GV_PORTABLE: "ON"}, optional: true}
  emulated-mfma:             # AMD's lane layouts on an NVIDIA GPU, too slow to be worth timing
    backend: cuda
    options: {GV_PORTABLE: "ON", GV_EMULATE: mfma, GV_WAVE: 64}
    require: smoke
    optional: true
  emulated-wmma:
    backend: cuda
    options: {GV_PORTABLE: "ON", GV_EMULATE: wmma}
    require: smoke
    optional: true
gate:
  slowdown: 3%
  host_slowdown: 15%
  memory: 10%
