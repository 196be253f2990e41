from gpuvendor.kernels.suite.libraries import CUDNN

NEEDS = {"cuda": CUDNN}
