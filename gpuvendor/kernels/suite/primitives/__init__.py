from gpuvendor.kernels.suite.libraries import CCCL, ROCPRIM

NEEDS = {"cuda": CCCL, "portable": CCCL, "rocm": ROCPRIM}
